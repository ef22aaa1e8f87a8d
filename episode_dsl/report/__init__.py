"""Certificates and models as people read them."""
