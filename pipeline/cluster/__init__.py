"""This package starts or joins a Dask cluster, and runs a step's passes on it as graphs."""
