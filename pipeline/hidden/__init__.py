"""This package draws and evaluates the random layer that fits and replays share."""
