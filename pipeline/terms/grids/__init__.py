"""The passes that fit grids: bin, screen on a pilot, solve on all rows, and blend."""
