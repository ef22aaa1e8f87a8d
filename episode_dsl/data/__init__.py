"""Tables to subjects."""
