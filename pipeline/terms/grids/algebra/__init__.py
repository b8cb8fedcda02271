"""Sparse random features: grids that cut a few inputs into cells. Arrays in, arrays out."""
