"""Judge from a table's values what its user left unsaid, and what in it looks like a slip."""
