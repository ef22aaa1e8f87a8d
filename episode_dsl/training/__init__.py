"""A plan and subjects to a model."""
