"""Estimate how a model's errors grow with the time since the last row that it learned.

Errors come in runs, because the level moves. Which way it moved in the rows at hand says nothing of
the next ones. So each period's mean error is taken out, and comes back as a spread to both sides.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.data.column import Form
from pipeline.numerics.arrays import HostArray
from pipeline.terms.term import values

_PERIODS = 4  # of each stretch of rows
# The level's variance rests on about four values, and Student's t for so few has twice as much.
_FEW_LEVELS = 2
# The share of the variance that grows like a random walk's. A calm stretch does not prove it 0.
_GROWING = 0.1, 0.8


@dataclass(frozen=True)
class Aging:
    """At `usual` after the `last` time, errors are as large as those that were measured."""

    position: int | None  # of the time, unless it is no input
    last: float
    usual: float
    growing: HostArray  # for each output, the share of that variance which grows with the distance
    wander: HostArray  # for each output, the level's deviation, in the unit of the scores

    @classmethod
    def fitted(
        cls, position: int | None, last: float, scores: HostArray, ahead: Sequence[HostArray]
    ) -> tuple["Aging", HostArray]:
        """Learn from signed scores, rows × outputs. Also gives them without level and growth.

        The rows are stretches that each follow what a model had learned. `ahead` has each
        stretch's distances from there, which rise.
        """
        distances = np.concatenate(ahead)
        numbers = [
            _PERIODS * (i + np.searchsorted(own, own) / len(own)) for i, own in enumerate(ahead)
        ]
        _, periods, counts = np.unique(
            np.concatenate(numbers).astype(int), return_inverse=True, return_counts=True
        )

        def means(rows: HostArray) -> HostArray:
            return np.column_stack([np.bincount(periods, own) / counts for own in rows.T])

        usual, shares, levels = distances.mean(), counts / counts.sum(), means(scores)
        chance = np.mean((scores - levels[periods]) ** 2, axis=0) * len(counts) / len(scores)
        moved = np.maximum((seen := shares @ levels**2) - chance, 0)
        noise = scores - (levels * _ratio(moved, seen))[periods]
        # Each series may wander on its own, which shows as noise that grows from period to period.
        sizes, offsets = means(abs(noise)) ** 2, means(distances[:, None] / usual)[:, 0] - 1
        slope = _ratio((shares * offsets) @ sizes, (shares @ offsets**2) * (shares @ sizes))
        growing = np.clip(slope, *_GROWING)
        found = cls(position, last, float(usual), growing, np.sqrt(_FEW_LEVELS * seen))
        return found, noise / found._growth(distances / usual)

    def reaches(self, block: HostArray, reach: HostArray, deviations: float) -> HostArray:
        """Widen a `reach` of the scores, 2 × outputs, for each row, by so many of the level's."""
        times = np.full(len(block), np.nan) if self.position is None else block[:, self.position]
        ahead = np.where(np.isnan(times), 1, np.maximum(times - self.last, 0) / self.usual)
        # Half of the level's error is there from the start, and half grows as a missed trend does.
        level = deviations * self.wander * (1 + ahead[:, None]) / 2
        return np.asarray(np.hypot(reach * self._growth(ahead)[:, None], level[:, None]))

    def _growth(self, ahead: HostArray) -> HostArray:
        """Give the factor on the noise, as rows × outputs, at these multiples of `usual`."""
        return np.asarray(np.sqrt(1 + self.growing * (ahead[:, None] - 1)))

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        """Lay it out for the store."""
        arrays = {"growing": ("output", self.growing), "wander": ("output", self.wander)}
        named = {} if self.position is None else {"time": forms[self.position].name}
        return xr.Dataset(arrays | {"last_time": self.last, "usual_ahead": self.usual}, attrs=named)

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> "Aging":
        """Make it again from its `variables`, for a table with these columns."""
        v, names = values(group), [form.name for form in forms]
        position = names.index(group.attrs["time"]) if "time" in group.attrs else None
        return cls(
            position, float(v["last_time"]), float(v["usual_ahead"]), v["growing"], v["wander"]
        )


def _ratio(above: HostArray, below: HostArray) -> HostArray:
    return np.asarray(above / np.where(below > 0, below, np.inf))
