"""Sweeps: many fits or replays over a grid of settings, and the table of their results."""
