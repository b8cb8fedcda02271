"""Give a table further columns that hold its target's own past."""
