"""Measure how far the share of some kind of rows has surely moved between two samples.

The distance between shares p and q is Cohen's h = 2·|asin √p − asin √q|, so that a step from 0 to
1% counts as much as one from 50 to 60%. It is taken between the nearer ends of the two shares'
Clopper-Pearson intervals, so few rows cannot raise a flag by chance. It must then pass a tolerance,
so many rows cannot raise one by a trifle.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from pipeline.data.column import Column
from pipeline.data.profile import ROUNDING
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL

_CHANCE = 1e-6  # that a share lies beyond one end of its interval
_TOLERANCE = 0.2
_MEAN_TOLERANCE = 0.25  # in standard deviations
# Counts of rows, and how many they were counted among.
Counts = tuple[Any, float]


@dataclass(frozen=True)
class Shift:
    """A shift is a change in a column. Its score is in tolerances, and 0 if chance explains it."""

    score: float = 0.0
    reason: str = ""

    @property
    def flagged(self) -> bool:
        return self.score >= 1


def of_shares(before: Counts, after: Counts, kind: Callable[[int], str]) -> Shift:
    """Find which of several kinds of rows moved most. `kind(i)` ends the words "30% are ..."."""
    (old, old_total), (new, new_total) = ((np.atleast_1d(c), n) for c, n in (before, after))
    if not (len(old) and old_total and new_total):
        return Shift()
    rise = _least(new, new_total) + _least(old_total - old, old_total)
    fall = _least(old, old_total) + _least(new_total - new, new_total)
    # A rise is the clearer way to tell a move that is also a fall in the opposite kind.
    scores = (np.maximum(rise, fall - 1e-9) - np.pi) / _TOLERANCE
    if scores[i := int(scores.argmax())] < 1:
        return Shift(max(0.0, float(scores[i])))
    shares = _percent(new[i] / new_total), _percent(old[i] / old_total)
    return Shift(float(scores[i]), f"{shares[0]} are {kind(i)}, against {shares[1]} in training")


def of_gaps(before: Counts, values: HostArray) -> Shift:
    return of_shares(before, (np.isnan(values).sum(), len(values)), lambda _: "missing")


def of_categories(
    before: Counts, codes: HostArray, names: HostArray, column: Column, values: HostArray
) -> list[Shift]:
    """Compare the share of all categories but those listed, and then that of each listed one."""
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    known = dict(zip(found.tolist(), counts.tolist(), strict=True))
    listed, total = np.array([known.get(code, 0) for code in codes.tolist()]), int(counts.sum())

    def others(_: int) -> str:
        rows = np.where(np.isin(found, codes), 0, counts)
        named = (name for name in column.categories() if column.code(name) == found[rows.argmax()])
        example = next(named, None) if rows.max() >= SEVERAL else None
        return "new or rare categories" + (f", such as {example!r}" if example else "")

    unlisted = max(0, before[1] - np.sum(before[0])), before[1]
    return [
        of_shares(unlisted, (total - listed.sum(), total), others),
        of_shares(before, (listed, total), lambda i: repr(str(names[i]))),
    ]


def of_spread(rows: int, bounds: HostArray, moments: HostArray, values: HostArray) -> list[Shift]:
    """Compare numbers with so many that lay within `bounds`, and had this mean and deviation.

    The mean's move counts less what Bernstein's inequality allows each sample by chance.
    """
    (low, high), (mean, scale), surprise = bounds, moments, -math.log(_CHANCE)
    outside = (abs(values - values.clip(low, high)) > ROUNDING * abs(bounds).max()).sum()
    reach, sizes = max(high - mean, mean - low) / scale, (len(values), rows)
    chance = sum(math.sqrt(2 * surprise / n) + 2 * reach * surprise / (3 * n) for n in sizes)
    moved = max(0.0, float(abs(values.clip(low, high).mean() - mean) / scale - chance))
    reason = f"its mean is {values.mean():.6g}, against {mean:.6g} in training"
    return [
        of_shares((0, rows), (outside, len(values)), lambda _: f"outside {low:.6g} to {high:.6g}"),
        Shift(moved / _MEAN_TOLERANCE, reason),
    ]


def worst(shifts: Iterable[Shift]) -> Shift:
    """Give a column's largest score, with the reason of the first of its shifts that is flagged."""
    listed = list(shifts)
    reason = next((shift.reason for shift in listed if shift.flagged), "")
    return Shift(max(shift.score for shift in listed), reason)


def _least(counts: HostArray, total: float) -> HostArray:
    """Give 2·asin √p, for the least share p that could have led to each count."""
    counts = np.clip(counts, 0, total)
    share = scipy.special.betaincinv(np.maximum(counts, 1e-9), total - counts + 1, _CHANCE)
    return np.asarray(2 * np.arcsin(np.sqrt(np.where(counts > 0, share, 0))))


def _percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0") + "%"
