"""The size of a model's errors shows inputs that matter, although the model does not use them.

A missed term x·u, where u is another input, leaves no trend in the errors along x or u. But their
squares grow with x². If the term has the variance c, the squares' mean given x has a standard
deviation of about c, and shuffling x would change the term by a mean square of 2c.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray

_BINS = 8
# The bins' means must vary this many times as much as by chance: 2 inputs in 10,000 do by luck.
_BEYOND_CHANCE = 4


def squared_effects(x: HostArray, squared_errors: HostArray) -> HostArray:
    """Estimate 2c for each column of `x` (rows × inputs), or give 0 where chance explains it."""
    excess, effects = squared_errors - squared_errors.mean(), np.zeros(x.shape[1])
    edges = np.quantile(x, np.arange(1, _BINS) / _BINS, axis=0)
    for column, values in enumerate(x.T):
        bins = np.searchsorted(edges[:, column], values)
        counts, sums = np.bincount(bins), np.bincount(bins, excess)
        between = np.sum(sums**2 / np.maximum(counts, 1))
        chance = (np.count_nonzero(counts) - 1) * excess.var()
        if between > _BEYOND_CHANCE * chance > 0:
            effects[column] = 2 * np.sqrt((between - chance) / len(x))
    return effects
