"""The trend: a level that moves with time, with the cycles and the inputs' plain effects."""
