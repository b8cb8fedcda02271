"""Tell sentinels and wild values from the true ends of a column, such as a heavy tail.

A wild input is only bounded, so it is enough that it lies far out and holds most of the variance.
A wild target costs its row, so it must also lie beyond a gap that the column's tail cannot explain.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments

# A value is sound if it lies strictly between its bounds.
Bounds = tuple[float, float]
OPEN = -np.inf, np.inf

_MOST_WILD = 50
_ROWS_FOR_ONE = 20
# In ranges of the other values: the least distance of the nearest wild value, and the least
# geometric mean of that and the farthest one's.
_NEAREST, _FAR = 3, 10
_VARIANCE_SHARE = 0.5

# The ratio of the distances at the two ends of a gap: the least, and an absurd one.
_GAP, _ABSURD = 5, 1000
_FEW, _ROWS_FOR_ONE_MORE, MOST_ABSURD = 10, 100, 1000
# A true tail leaves such a gap with the chance exp(-_SURPRISE). None counts as lighter than this.
_SURPRISE, _LIGHTEST_TAIL = 10, 0.2
_FEWEST_IN_TAIL, _MOST_IN_TAIL = 8, 50

_FEWEST_ROWS = 5
_MOST_CODES = 3  # at each end of a column
# 99, 999.9, 9998, 7777 and the like; the greatest integers of 16 and 32 bits; and huge fill values.
_NINES = re.compile(r"9{2,}(\.9+|\.25|[5-8])?|([78])\2{2,}|3276[78]|65535|2147483647|4294967295")
_HUGE = 1e15
# The least gap between a code and the other values, in their ranges and in their usual steps.
# A cap is high and has a thin tail before it, so a high code must stand further off.
_RANGES_BELOW, _RANGES_ABOVE, _STEPS = 1, 3, 5
# A recurring value that is not made of nines, such as -1 or -200, is true in a greater share.
_SENTINEL_SHARE = 0.2
# An input predicts some rows if they lie in so small a share of its values, so unlikely by chance.
_NARROW, _CHANCE = 0.4, 1e-3


@dataclass(frozen=True)
class Gap:
    """A gap is a stretch of distances from a column's median that next to no value has."""

    distance: float  # somewhere in it
    few: bool  # whether the values beyond it are
    absurd: bool  # whether its width is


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

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes.of(np.r_[self.values, other.values], np.r_[self.rows, other.rows])

    def wild(self, present: float, squares: float) -> Wild | None:
        """Find the wild values, given the column's count and centred sum of squares."""
        values, most = self.values, most_wild(present)
        cuts = [(i, count - i) for count in range(most, 0, -1) for i in range(count + 1)]
        for below, above in cuts:
            low, high = float(values[below]), float(values[-1 - above])
            sides = low - values[:below], values[len(values) - above :] - high
            if high > low and all(_is_far(side, high - low) for side in sides if len(side)):
                distances = np.concatenate(sides)
                if ((distances + high - low) ** 2).sum() > _VARIANCE_SHARE * squares:
                    places = np.r_[:below, len(values) - above : len(values)]
                    places = places[np.argsort(-distances, kind="stable")]
                    return Wild(values[places], self.rows[places], low, high)
        return None


def most_wild(present: float) -> int:
    return min(_MOST_WILD, round(present / _ROWS_FOR_ONE))


def _is_far(distances: HostArray, span: float) -> bool:
    """Say whether values at these distances beyond a range so long stand apart from it."""
    nearest, farthest = distances.min() / span, distances.max() / span
    return bool(nearest > _NEAREST and nearest**0.5 * farthest**0.5 > _FAR)


def suspects(moments: Moments, sample: HostArray) -> list[int]:
    """List the columns that may have wild values, judging by a sample of the rows.

    A column that is constant but for a few rows, such as a rare 1, has no range to judge by.
    """
    most_squares = _MOST_WILD * _farthest(moments) ** 2
    heavy = moments.varies & (most_squares > _VARIANCE_SHARE * moments.squares)
    found = []
    for column in np.flatnonzero(heavy).tolist():
        values = np.sort(sample[~np.isnan(sample[:, column]), column])
        if most := most_wild(len(values)):
            low, high = values[most], values[-1 - most]
            beyond = max(moments.high[column] - high, low - moments.low[column])
            if high > low and beyond > _FAR * (high - low):
                found.append(column)
    return found


def sentinels(values: HostArray, minus_one: bool = False) -> list[float]:
    """Find the values at either end that recur, look like a code, and stand apart.

    With `minus_one`, -1 is such a code among values that are never negative.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    short = (-9, -1) if minus_one and (distinct[distinct > -1] >= 0).all() else (-9,)
    low = _leading([v <= -99 or v in short for v in distinct[:_MOST_CODES]], counts)
    high = _leading([v > 0 and is_nines(v) for v in distinct[::-1][:_MOST_CODES]], counts[::-1])
    if len(rest := distinct[low : len(distinct) - high]) < 2:
        return []
    span, least = rest[-1] - rest[0], _STEPS * np.median(np.diff(rest))
    found: list[float] = []
    for count in range(low, 0, -1):
        # Among values that are never negative, the sign alone sets a code apart.
        needed = 0 if distinct[count] >= 0 else _RANGES_BELOW * (rest[-1] - distinct[count])
        if distinct[count] - distinct[count - 1] > max(least, needed):
            found += distinct[:count].tolist()
            break
    for count in range(high, 0, -1):
        needed = _RANGES_ABOVE * (span + distinct[-1 - count] - rest[-1])
        if distinct[-count] - distinct[-1 - count] > max(least, needed):
            found += distinct[-count:].tolist()
            break
    return found


def spelled(value: float) -> str:
    """Write the shortest text that reads back as this very number."""
    return repr(float(value)).removesuffix(".0")


def is_nines(value: float) -> bool:
    """Tell whether a number is written as codes for a missing value are, whatever its sign."""
    return bool(abs(value) >= _HUGE or _NINES.fullmatch(spelled(abs(value))))


def is_surely_sentinel(code: float) -> bool:
    """Tell a code that is hardly ever an amount from one that may be a price, such as 99."""
    return is_nines(code) and not 0 < code < 1000


def _leading(like_codes: list[bool], counts: HostArray) -> int:
    """Count the first values that look like codes and recur."""
    return int(np.cumprod(like_codes & (counts[: len(like_codes)] >= _FEWEST_ROWS)).sum())


def outside(values: HostArray, bounds: Bounds) -> HostArray:
    return np.asarray((values <= bounds[0]) | (values >= bounds[1]))


def target_bounds(
    y: HostArray, inputs: HostArray, heavy_tail: bool = False
) -> tuple[Bounds, Bounds]:
    """Give the bounds of the sound targets, and those beyond which too many lie to be wild.

    Far values that the `inputs` (rows, columns) predict are as true as those of a heavy tail. If a
    `heavy_tail` is expected, even a few far values are only doubtful, unless they are absurd.
    """
    (low, high), doubtful = OPEN, OPEN
    # Sentinels hide wild values, and wild values hide sentinels.
    for _ in range(2 * bool(len(y))):
        for code in sentinels(y[~outside(y, (low, high))], minus_one=True):
            likely = is_nines(code) or np.mean(y == code) < _SENTINEL_SHARE
            if is_surely_sentinel(code) or (likely and not _are_predicted(inputs, y == code)):
                low, high = (max(low, code), high) if code < 0 else (low, min(high, code))
        sound, doubtful = ~outside(y, (low, high)), OPEN
        centre = float(np.median(y[sound]))
        for gap in gaps(abs(y[sound] - centre)):
            within = max(low, centre - gap.distance), min(high, centre + gap.distance)
            if not gap.absurd and _are_predicted(inputs, sound & outside(y, within)):
                continue
            if gap.absurd or (gap.few and not heavy_tail):
                low, high = within
                break
            doubtful = within if doubtful == OPEN else doubtful
    return (low, high), doubtful


def _are_predicted(inputs: HostArray, chosen: HostArray) -> bool:
    """Tell whether most of the chosen rows crowd into a narrow range of some input."""
    from scipy.special import betainc  # few tables get here, and SciPy is slow to import

    count = int(chosen.sum())
    strays = count // 10  # at each end
    for x in np.nan_to_num(inputs.T, nan=np.inf) if count > 1 else ():
        first, last = np.sort(x[chosen])[[strays, -1 - strays]]
        share = np.mean((first <= x) & (x <= last))
        chance = betainc(count - 2 * strays - 1, 2 * strays + 2, share)  # for order statistics
        if share < _NARROW and chance * inputs.shape[1] < _CHANCE:
            return True
    return False


def gaps(distances: HostArray) -> Iterator[Gap]:
    """Find the gaps below the greatest distances that a tail like that of the rest would not leave.

    The innermost comes first. In a tail of index g, by Hill's estimate, k log(d[k] / d[k + 1]) is
    exponential with the mean g. A quarter as many values again may lie in a gap, as a small number
    times 1,000 does.
    """
    positive = distances[distances > 0]  # so the zeros of claims are no part of their tail
    logs, rows = np.log(np.sort(positive)[::-1]), len(positive)
    few = min(_MOST_WILD, max(_FEW, rows // _ROWS_FOR_ONE_MORE))
    for count in range(min(MOST_ABSURD, round(rows / _ROWS_FOR_ONE)), 0, -1):
        steps = 1 + count // 4
        tail = logs[count + steps - 1 :][: 1 + min(_MOST_IN_TAIL, max(_FEWEST_IN_TAIL, rows // 8))]
        if len(tail) > _FEWEST_IN_TAIL and (gap := logs[count - 1] - tail[0]) > np.log(_GAP):
            needed = max(np.log(_GAP), _log_reach(np.mean(tail[:-1] - tail[-1])) * steps / count)
            if gap > needed:
                yield Gap(float(np.exp(tail[0] + needed)), count <= few, gap > np.log(_ABSURD))


def reach(moments: Moments) -> HostArray:
    """Give the multiple of each column's range beyond which a later value is wild.

    The tail's index is judged by how many deviations the farthest of the rows so far lay out.
    """
    deviations = np.maximum(_farthest(moments) / moments.scale, 1)
    index = np.log(deviations) / np.log(np.maximum(moments.present, 2))
    return np.exp(_log_reach(index))


def _farthest(moments: Moments) -> HostArray:
    return np.asarray(np.maximum(moments.high - moments.mean, moments.mean - moments.low))


def _log_reach(tail_index: HostArray) -> HostArray:
    return np.asarray(_SURPRISE * np.maximum(tail_index, _LIGHTEST_TAIL))
