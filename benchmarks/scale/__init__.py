"""Simulate large jobs on many workers, with Dask's real scheduler."""
