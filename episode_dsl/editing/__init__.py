"""Changing a fitted model by hand."""
