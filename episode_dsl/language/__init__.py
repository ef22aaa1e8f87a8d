"""Text or YAML to a typed, unit-checked spec."""
