"""Keep ingested tables as Zarr arrays, so that each file is parsed only once."""
