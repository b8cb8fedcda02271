"""The grids: sparse random features, screened on a pilot and then solved on all rows."""
