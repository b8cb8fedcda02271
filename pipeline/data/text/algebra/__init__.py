"""The compiled loops over text, which take arrays and give arrays."""
