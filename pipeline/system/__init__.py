"""This package deals with files, locks, retries and the terminal."""
