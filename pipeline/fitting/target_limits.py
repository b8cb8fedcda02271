"""Find the limits that a target cannot pass, such as 0 for a count or 5 for a rating."""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments
from pipeline.numerics.pooling import SEVERAL

_PILED = 0.01  # the share of the rows at an extreme that makes it a limit
_WHOLES, _NEARLY = (1, 100), 0.98  # of shares and percentages


def limits(targets: Moments, sample: HostArray, may_trend: bool) -> HostArray:
    """Give the floor and the ceiling of each target, as 2 × outputs. They may be infinite.

    `sample` is rows × outputs. If the target `may_trend`, its rows are in the order of time.
    """
    low, high = targets.low, targets.high
    floor, ceiling = np.where(low >= 0, 0, -np.inf), np.where(high <= 0, 0, np.inf)
    for whole in () if may_trend else _WHOLES:
        ceiling[(low >= 0) & (_NEARLY * whole <= high) & (high <= whole)] = whole
    # A trend may rest at its latest extreme for a while, but does not go back to it.
    parts = np.array_split(sample, 3)[::2] if may_trend else [sample]
    ends = np.stack([low, high])
    piled = [(p[:, None] == ends).sum(axis=0) >= max(SEVERAL, _PILED * len(p)) for p in parts]
    return np.where(np.all(piled, axis=0), ends, [floor, ceiling])
