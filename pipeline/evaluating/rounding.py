"""Find how far apart two samples' numbers may lie only because they were rounded differently."""

import numpy as np

from pipeline.data.profile import ROUNDING, Profile
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL

_MOST_DECIMALS = 12
# Of the spread of the training values. A coarser rounding is a change in the data.
_COARSEST = 0.15


def slack(before: Profile, values: HostArray) -> HostArray:
    """Give for each mark just under one unit in the last digit of the coarser sample.

    Samples that have the same digits are thus compared exactly.
    """
    shared = before.marks[:-1][before.at[:-1] >= SEVERAL]
    unit = np.maximum(_unit(shared, before.marks), _unit(values, before.marks))
    spread = np.ptp(np.quantile(before.marks[:-1], [0.25, 0.75]))
    return np.asarray(np.minimum(0.99 * unit, _COARSEST * spread) + ROUNDING * abs(before.marks))


def _unit(values: HostArray, at: HostArray) -> HostArray:
    """Give the last digit's worth `at` some numbers, by the values' decimals or leading digits."""
    values = np.unique(values[values != 0])
    return np.asarray(np.maximum(_step(values), _step(values / _power(values)) * _power(at)))


def _step(values: HostArray) -> float:
    """Find the first of 1, 0.1, 0.01, … of which all values are multiples, or else 0."""
    for decimals in range(_MOST_DECIMALS + 1 if len(values) else 0):
        if np.allclose((values % 1).round(decimals) + values // 1, values, ROUNDING, 0):
            return float(10.0**-decimals)
    return 0.0


def _power(values: HostArray) -> HostArray:
    """Give the worth of each number's first digit, which for 0 is next to nothing."""
    return np.asarray(10 ** np.floor(np.log10(np.maximum(abs(values), 1e-300))))
