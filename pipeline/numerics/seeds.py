"""One seed gives many independent random streams."""

import numpy as np


def generator(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """Make the stream for one purpose, so that its draws never shift those of another."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(*purpose.encode(), part)))
