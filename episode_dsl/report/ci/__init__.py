"""Certificates as continuous integration reads them. Each format holds any number of certificates."""
