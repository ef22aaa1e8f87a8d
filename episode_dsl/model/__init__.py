"""The fitted model as frozen data: composition map, GAMs, prediction and the file format."""
