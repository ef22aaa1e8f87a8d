"""Write what a curve must do, fit it to data, and prove it for every subject."""
