"""Estimate the error that comes of values which a model has not seen, and so cannot follow.

A number beyond its training range misses its column's usual slope over that distance. A new
category, or a gap where training had none, misses its column's whole effect.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import between
from pipeline.terms.term import values

# The rows that are predicted again for all columns together, and the fewest for each.
_PROBED, _FEWEST_PROBED = 2**11, 64
# A range is stored up to this share of a deviation too wide, as its true ends are rows' values.
_MARGIN = 1 / 16


@dataclass(frozen=True)
class Novelty:
    """Each array has an entry for each of the columns that matter most."""

    positions: HostArray
    low: HostArray  # NaN for text, as is `high`
    high: HostArray
    spread: HostArray  # the deviation of the column's values
    effect: HostArray  # columns × outputs: the deviation that it gives the predictions
    knows_gaps: HostArray

    @classmethod
    def measured(
        cls,
        predict: Callable[[HostArray], HostArray],
        block: HostArray,
        ranges: Mapping[int, tuple[float, float]],
        columns: Sequence[Column],
    ) -> "Novelty":
        """Swap each column that has a range between rows of a block, which are in random order."""
        positions = np.array([*ranges])
        rows = block[: max(_FEWEST_PROBED, _PROBED // len(positions))]
        others, usual = np.roll(rows, 1, axis=0), predict(rows)
        effect, spread = [], []
        for position in positions:
            swapped = rows.copy()
            swapped[:, position] = others[:, position]
            effect.append(_deviation(predict(swapped) - usual))
            spread.append(_deviation(others[:, position] - rows[:, position]))
        low, high = np.array([*ranges.values()]).T
        margin = _MARGIN * np.where(spread, spread, high - low)
        ends = between(low - margin, low), between(high, high + margin)
        gaps = [bool(columns[position].gaps) for position in positions]
        return cls(positions, *ends, np.array(spread), np.array(effect), np.array(gaps))

    def deviations(self, block: HostArray, codes: Mapping[int, HostArray]) -> HostArray:
        """Give that of the added error, as rows × outputs. `codes` are the known categories."""
        x = block[:, self.positions]
        beyond = np.fmax(np.maximum(self.low - x, x - self.high), 0)
        missed = beyond / np.where(self.spread > 0, self.spread, np.inf)
        for place, position in enumerate(self.positions.tolist()):
            if position in codes:
                missed[:, place] = ~np.isin(x[:, place], codes[position])
        missed = np.where(np.isnan(x), ~self.knows_gaps, missed)
        total = np.zeros((len(x), self.effect.shape[1]))
        for place in np.flatnonzero(missed.any(axis=0)).tolist():
            total = np.hypot(total, missed[:, [place]] * self.effect[place])
        return total

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        """Lay it out for the store."""
        names = np.array([forms[position].name for position in self.positions], object)
        arrays = {n: ("novel", getattr(self, n)) for n in ("low", "high", "spread", "knows_gaps")}
        return xr.Dataset(arrays | {"effect": (("novel", "output"), self.effect)}, {"novel": names})

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> "Novelty":
        """Make it again from its `variables`, for a table with these columns."""
        v, names = values(group), [form.name for form in forms]
        positions = np.array([names.index(name) for name in group["novel"].values.tolist()])
        return cls(positions, v["low"], v["high"], v["spread"], v["effect"], v["knows_gaps"])


def _deviation(differences: HostArray) -> HostArray:
    """Estimate values' deviation from the differences of pairs of them, with no overflow."""
    pairs = np.maximum(np.isfinite(differences).sum(axis=0), 1)
    return np.asarray(np.hypot.reduce(np.nan_to_num(differences), axis=0) / np.sqrt(2 * pairs))
