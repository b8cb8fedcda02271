"""Judge a model of two classes as analysts do: by its curves, and at a few working points.

A working point is the lowest threshold on the positive class's probability that lets through no
more than a given share of the negative rows.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import xarray as xr

from pipeline.numerics.arrays import Array, HostArray
from pipeline.objectives.objective import ClassObjective
from pipeline.scoring.scores import ClassScore, Ranking, defined

FALSE_POSITIVE_RATES = (0.001, 0.01, 0.1)
POINT_FIGURES = ("threshold", "efficiency", "precision", "false_rows")
_CURVE_POINTS, _HISTOGRAM_BINS = 1001, 40


@dataclass(frozen=True)
class Margins:
    """This says how strongly a model's scores favour the positive class, as one number a row."""

    objective: ClassObjective
    positive: int  # the class's position among the outputs
    prior: float  # its share of the training rows

    def of(self, scores: Array) -> Array:
        """Map a model's scores to margins that rise with the probability."""
        if not self.objective.is_calibrated:
            # With a rare class the scores crowd round its prior, so are ranked relative to that.
            return scores[:, self.positive] - self.prior
        logits = self.objective.logits(scores)
        return logits[:, self.positive] - logits[:, 1 - self.positive]

    def probabilities(self, margins: HostArray) -> HostArray:
        """Give the positive class's probability for rows with these margins."""
        if self.objective.is_calibrated:
            return np.asarray(scipy.special.expit(margins))
        scores = margins + self.prior
        return np.asarray(self.objective.linked(np.column_stack([1 - scores, scores]))[:, 1])

    def decided(self, score: ClassScore) -> dict[str, HostArray]:
        """Give the sum and the divisor of precision and of recall, if the decision was moved."""
        if self.objective.class_weights is None or self.objective.outputs != 2:
            return {}
        flagged, present = score.weights[:, self.positive], score.weights[self.positive]
        return {
            "positive_precision": np.array([flagged[self.positive], flagged.sum()], float),
            "positive_recall": np.array([present[self.positive], present.sum()], float),
        }


def positive_of(step: xr.Dataset) -> int:
    """Find the positive class among a stored step's two outputs. Unless named, it is the later."""
    labels = step["output"].values.tolist()
    return int(labels.index(step.attrs["positive"])) if "positive" in step.attrs else 1


def positive_label(step: xr.Dataset) -> Any:
    return step["output"].values.tolist()[positive_of(step)]


def confusion(counts: HostArray, classes: HostArray) -> xr.DataArray:
    """Label a confusion matrix of any number of classes for the store."""
    return xr.DataArray(counts, {"true": classes, "predicted": classes})


def positive_last(step: xr.Dataset) -> HostArray:
    """Give a step's confusion matrix, with the positive class second if there are two."""
    counts = step["confusion"].values
    return counts if len(counts) != 2 or positive_of(step) else counts[::-1, ::-1]


def arrays(score: ClassScore, margins: Margins) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield the curves and the working points, by their names in the store."""
    rates = np.linspace(0, 1, _CURVE_POINTS)
    if not (score.ranking and (roc := score.ranking.roc())):
        return
    rows = score.row_ranking or score.ranking
    points = [_point(score.ranking, rows, margins, rate) for rate in FALSE_POSITIVE_RATES]
    along = {"working_point": list(FALSE_POSITIVE_RATES)}
    for prefix in ("", "weighted_") if score.row_ranking else ("",):
        yield f"{prefix}roc", xr.DataArray(np.interp(rates, *roc), {"false_positive_rate": rates})
        precisions = score.ranking.precision_at(rates)
        yield f"{prefix}precision_curve", xr.DataArray(precisions, {"recall": rates})
        for name, values in zip(POINT_FIGURES, zip(*points, strict=True), strict=True):
            yield f"{prefix}working_{name}", xr.DataArray(list(values), along)
    passed = roc[0][np.searchsorted(roc[1], rates)]
    yield "false_positive_curve", xr.DataArray(passed, {"recall": rates})
    yield from _histograms(score.ranking, margins)


def _histograms(ranking: Ranking, margins: Margins) -> Iterator[tuple[str, xr.DataArray]]:
    """Yield each class's share of rows, or of weight, in even bins of the probability."""
    probabilities = margins.probabilities(ranking.margins.astype(float))
    for side, counts in zip(("negative", "positive"), ranking.counts.T, strict=True):
        found, edges = np.histogram(probabilities, _HISTOGRAM_BINS, (0, 1), weights=counts)
        centres = {"probability_bin": (edges[:-1] + edges[1:]) / 2}
        yield f"{side}_histogram", xr.DataArray(found / found.sum(), centres)


def working_points(step: xr.Dataset) -> dict[str, list[dict[str, Any]]]:
    """List the working points among those arrays, as --json gives them. None is undefined."""

    def point(prefix: str, place: int) -> dict[str, float | None]:
        return {n: defined(step[f"{prefix}working_{n}"][place].item()) for n in POINT_FIGURES}

    return {
        f"{prefix}working_points": [
            {"false_positive_rate": rate} | point(prefix, place)
            for place, rate in enumerate(step["working_point"].values.tolist())
        ]
        for prefix in ("", "weighted_")
        if f"{prefix}working_threshold" in step
    }


def _point(ranking: Ranking, rows: Ranking, margins: Margins, rate: float) -> tuple[float, ...]:
    """Compute `POINT_FIGURES`, which are NaN if not even one negative row is within the rate."""
    if rows.counts[:, 0].sum() * rate < 1:
        return (math.nan,) * len(POINT_FIGURES)
    cut = ranking.cut_at(rate)
    false, true = ranking.above(cut)
    precision = true / (false + true) if false + true else math.nan
    efficiency = true / ranking.counts[:, 1].sum()
    threshold = float(margins.probabilities(np.array([cut]))[0])
    return threshold, efficiency, precision, float(rows.above(cut)[0])
