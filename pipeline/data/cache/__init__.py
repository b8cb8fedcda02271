"""Ingested tables, kept as Zarr arrays so that each file is parsed only once."""
