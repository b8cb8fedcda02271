"""A paired 95% interval for the difference between two models' figures on the same rows.

The rows are dealt into K lots, and both models are scored with each lot left out in turn. From
those differences dₖ, the jackknife's variance is (K − 1)/K · Σ(dₖ − d̄)², with K − 1 degrees of
freedom. Only sums are kept, so it serves every metric in one pass, for any number of rows.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from pipeline.numerics.arrays import HostArray
from pipeline.scoring.scores import Score

LOTS = 64
_FEWEST_LOTS = 10
_LEVEL = 0.95


def lots(numbers: HostArray, groups: HostArray | None) -> HostArray:
    """Deal rows into lots by a hash of their numbers. The rows of a group stay together."""
    keys = numbers.astype(np.uint64)
    if groups is not None:
        keys = np.where(np.isnan(groups), keys, (groups + 0.0).view(np.uint64))
    for _ in range(2):
        keys = (keys ^ (keys >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray((keys >> np.uint64(32)) % np.uint64(LOTS), int)


def added(first: Score | None, second: Score | None) -> Score | None:
    return first + second if first and second else first or second


def leaving_out_each(scores: Sequence[Score | None]) -> Iterator[Score]:
    """Yield the sum of the other lots' scores for each lot with rows, unless these are too few."""
    filled = [score for score in scores if score]
    if len(filled) < _FEWEST_LOTS:
        return
    later = list(itertools.accumulate([None, *filled[:0:-1]], added))
    for earlier in itertools.accumulate([None, *filled[:-1]], added):
        others = added(earlier, later.pop())
        assert others
        yield others


def half_width(differences: Sequence[float]) -> float:
    """Give half the interval's width, from the differences without each lot. NaN if unknown."""
    if not (count := len(differences)) or not np.isfinite(differences).all():
        return math.nan
    error = math.sqrt((count - 1) * np.var(differences))
    return float(scipy.special.stdtrit(count - 1, (1 + _LEVEL) / 2) * error)
