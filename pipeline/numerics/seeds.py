"""Independent random streams from one seed."""

import numpy as np


def generator(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """The stream for one purpose, so that a draw for one never shifts the draws of another."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*purpose.encode(), part)))
