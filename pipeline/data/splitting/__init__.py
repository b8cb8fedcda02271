"""Decide which rows train, test, or are held back: at random, by group, by time or in folds."""
