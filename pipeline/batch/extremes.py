"""Tell a few wild values in a column from a heavy tail.

Values are wild when they are few, lie many times the range of all the others beyond that range,
and hold most of the column's variance. Standardising then leaves the others all but equal.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments

_MOST_WILD = 50
_ROWS_FOR_ONE = 20
# In ranges of the other values: the least distance of the nearest wild value, and the least
# geometric mean of that and the farthest one's.
_NEAREST, _FAR = 3, 10
_VARIANCE_SHARE = 0.5


@dataclass(frozen=True)
class Wild:
    """This holds a column's wild values, the farthest first, and the range of its others."""

    values: HostArray
    rows: HostArray
    low: float
    high: float

    @property
    def bounds(self) -> tuple[float, float]:
        """Set bounds one range beyond the other values, where a wild one does no harm."""
        span, values = self.high - self.low, self.values
        below, above = bool(values.min() < self.low), bool(values.max() > self.high)
        return self.low - span * below, self.high + span * above


@dataclass(frozen=True)
class Extremes:
    """This holds a column's least and greatest values in rising order, with their rows."""

    values: HostArray
    rows: HostArray

    @classmethod
    def of(cls, values: HostArray, rows: HostArray) -> "Extremes":
        present = np.flatnonzero(~np.isnan(values))
        order, each = present[values[present].argsort(kind="stable")], _MOST_WILD + 1
        kept = np.r_[order[:each], order[each:][-each:]]
        return cls(values[kept], rows[kept])

    @classmethod
    def none(cls) -> "Extremes":
        return cls(np.zeros(0), np.zeros(0, int))

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes.of(np.r_[self.values, other.values], np.r_[self.rows, other.rows])

    def wild(self, present: float, squares: float) -> Wild | None:
        """Find the wild values, given the column's count and centred sum of squares."""
        values, most = self.values, most_wild(present)
        cuts = [(i, count - i) for count in range(most, 0, -1) for i in range(count + 1)]
        for below, above in cuts:
            low, high = float(values[below]), float(values[-1 - above])
            sides = low - values[:below], values[len(values) - above :] - high
            if high > low and all(is_far(side, high - low) for side in sides if len(side)):
                distances = np.concatenate(sides)
                if ((distances + high - low) ** 2).sum() > _VARIANCE_SHARE * squares:
                    places = np.r_[:below, len(values) - above : len(values)]
                    places = places[np.argsort(-distances, kind="stable")]
                    return Wild(values[places], self.rows[places], low, high)
        return None


def most_wild(present: float) -> int:
    return min(_MOST_WILD, round(present / _ROWS_FOR_ONE))


def is_far(distances: HostArray, span: float) -> bool:
    """Say whether values at these distances beyond a range so long stand apart from it."""
    nearest, farthest = distances.min() / span, distances.max() / span
    return bool(nearest > _NEAREST and nearest**0.5 * farthest**0.5 > _FAR)


def suspects(moments: Moments, sample: HostArray) -> list[int]:
    """List the columns that may have wild values, judging by a sample of the rows.

    A column that is constant but for a few rows, such as a rare 1, has no range to judge by.
    """
    reach = np.maximum(moments.high - moments.mean, moments.mean - moments.low)
    heavy = moments.varies & (_MOST_WILD * reach**2 > _VARIANCE_SHARE * moments.squares)
    found = []
    for column in np.flatnonzero(heavy).tolist():
        values = np.sort(sample[~np.isnan(sample[:, column]), column])
        if most := most_wild(len(values)):
            low, high = values[most], values[-1 - most]
            beyond = max(moments.high[column] - high, low - moments.low[column])
            if high > low and beyond > _FAR * (high - low):
                found.append(column)
    return found
