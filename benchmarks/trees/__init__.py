"""Error against time, for our three efforts and for boosted trees, on the same rows and cores."""
