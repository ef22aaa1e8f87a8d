"""Results, their file format and signing."""
