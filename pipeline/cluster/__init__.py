"""The Dask cluster, and the graphs that run a step's passes on it."""
