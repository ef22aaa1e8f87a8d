"""Motifs, compositions and the closed-form curve."""
