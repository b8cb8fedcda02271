"""Measure drift for a store without profiles, from the statistics by which it scales its inputs."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.data.column import Column
from pipeline.evaluating import shifts
from pipeline.evaluating.shifts import Shift
from pipeline.numerics.arrays import HostArray
from pipeline.store.models import ModelRecord, Provenance

_TOLERANCE = 0.25  # of the mean, in standard deviations
# The categories with fewer training rows are pooled, as their counts are too much a matter of luck.
_FEWEST_ROWS = 10
_ROUNDING = 1e-6


@dataclass(frozen=True)
class InputScaling:
    """These are the statistics of one column's features, over the training rows."""

    trained: Provenance
    parts: HostArray
    levels: HostArray
    statistics: HostArray  # a row each of low, high, mean and scale

    def shifts(self, column: Column, values: HostArray) -> Iterator[Shift]:
        rows = self.trained.rows
        counts = np.rint(self.statistics[2] * rows)
        gaps = counts[self.parts == "missing"].sum()
        yield shifts.of_gaps((gaps, rows), values)
        if column.text:
            common = (self.parts == "category") & (counts >= _FEWEST_ROWS)
            names = self.levels[common]
            codes, before = np.array([column.code(n) for n in names]), (counts[common], rows - gaps)
            yield from shifts.of_categories(before, codes, names, column, values)
        elif column.kind != "date" and len(present := values[~np.isnan(values)]):
            for low, high, mean, scale in self.statistics.T[self.parts == "value"]:
                yield self._of_range(present, rows - gaps, low, high, scale)
                yield _of_mean(present, rows - gaps, low, high, mean, scale)

    def _of_range(
        self, values: HostArray, rows: float, low: float, high: float, scale: float
    ) -> Shift:
        """A fit's bounds are its extremes. Chebyshev's inequality limits the rows beyond others."""
        share = 0 if self.trained.method == "fit" else (2 * scale / (high - low)) ** 2
        slack = _ROUNDING * max(abs(low), abs(high))
        outside = ((values < low - slack) | (values > high + slack)).sum()
        if outside <= share * len(values):
            return Shift()
        after, bounds = (outside, len(values)), f"outside {low:.6g} to {high:.6g}"
        shift = shifts.of_shares((share * rows, rows), after, lambda _: bounds)
        return Shift(shift.score, shift.reason.replace("against", "against at most", bool(share)))


def scalings(record: ModelRecord) -> dict[str, InputScaling]:
    """List them by column. A replay's are statistics of its rows only if its scaling is running."""
    trained = Provenance.of(record.dataset)
    if "profile_rows" in record.dataset or not (
        trained.method == "fit" or trained.scaling == "running"
    ):
        return {}
    model, features = record.model["dense"], defaultdict(list)
    for place, name in enumerate(model["feature_column"].values.tolist()):
        features[name].append(place)
    parts, levels = model["feature_part"].values, model["feature_category"].values
    statistics = np.stack([model[f"input_{n}"].values for n in ("min", "max", "mean", "scale")])
    return {
        name: InputScaling(trained, parts[own], levels[own], statistics[:, own])
        for name, own in features.items()
        if (statistics[1, own] > statistics[0, own]).all()
    }


def _of_mean(
    values: HostArray, rows: float, low: float, high: float, mean: float, scale: float
) -> Shift:
    """Measure the mean's move, less what Bernstein's inequality allows each sample by chance."""
    reach, surprise = max(high - mean, mean - low) / scale, -math.log(shifts.CHANCE)
    sizes = len(values), max(rows, 1)
    chance = sum(math.sqrt(2 * surprise / n) + 2 * reach * surprise / (3 * n) for n in sizes)
    moved = abs(float(values.clip(low, high).mean()) - mean) / scale
    reason = f"its mean is {values.mean():.6g}, against {mean:.6g} in training"
    return Shift(max(0.0, float(moved - chance)) / _TOLERANCE, reason)
