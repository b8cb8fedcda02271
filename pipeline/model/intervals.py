"""Prediction intervals, by split conformal prediction with a scale that varies from row to row.

A small model gives the scale s of a row's error. Rows that the model did not learn give the scores
(y - prediction) / s, and an interval reaches s times a quantile of those to either side. What those
rows cannot show, a later time or a value that is new, is added as an independent normal error.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
import xarray as xr

from pipeline.data.column import Form
from pipeline.data.features import Features
from pipeline.errors import InputError
from pipeline.model.aging import Aging
from pipeline.model.novelty import Novelty
from pipeline.model.ramps import Ramps
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments
from pipeline.terms import feature_lists
from pipeline.terms.recency import reached
from pipeline.terms.term import values

# The level whose coverage a fit measures on its test rows.
CHECKED_LEVEL = 0.9
_STRETCHES, _FEATURE_STRETCHES, _FOLDS = 12, 4, 8
_STRETCH_ROWS = 100  # with fewer, the penalty would flatten the curve of the prediction
_NEWTON_STEPS, _LONGEST_STEP, _TINY = 2, 6, 1e-300
# Errors far below this share of the mean one count alike, or the smallest would decide the scale.
_FLOOR = 0.2
# The shortest stretch of a prediction, as a share of the mean error. Nearly constant leave-one-out
# predictions differ mostly by their own rows' targets, which a finer curve would learn.
_SHORTEST = 0.1
# The user is told if the luck of the scores could move the coverage by more than this.
_TOLD_LUCK = 0.05
# For normal errors, the logarithm of the reach must change by so many times the missing coverage.
_WIDENING = 3


@dataclass(frozen=True)
class ErrorScale:
    """The logarithm of s is a curve of the prediction, plus a curve of each of a few features."""

    features: Features  # those that have a curve
    by_prediction: Sequence[Ramps]  # for each output
    by_feature: Ramps

    @classmethod
    def fitted(
        cls,
        features: Features,
        block: HostArray,
        predictions: HostArray,
        targets: HostArray,
        groups: HostArray | None,
    ) -> tuple["ErrorScale", HostArray]:
        """Fit to a block, with `predictions` that did not learn its rows. Also gives their scores.

        A row's score uses a scale that was fitted without its fold, so all rows serve both ends.
        A fold has whole `groups`, or else adjacent rows.
        """
        x, errors = features.of(block), abs(targets - predictions)
        order = np.arange(len(x)) if groups is None else np.unique(groups, return_inverse=True)[1]
        folds, usual = order * _FOLDS // (order.max() + 1), errors.mean(axis=0) + _TINY
        stretches = int(np.clip(len(x) // _STRETCH_ROWS, _FEATURE_STRETCHES, _STRETCHES))

        def scale(sizes: HostArray) -> tuple[Sequence[Ramps], Ramps, HostArray]:
            fits = [
                Ramps.fitted(predictions[:, [k]], sizes[:, [k]], folds, stretches, shortest)
                for k, shortest in enumerate(_SHORTEST * usual)
            ]
            first = np.hstack([outputs for _, outputs in fits])
            rest, second = Ramps.fitted(x, sizes - first, folds, _FEATURE_STRETCHES)
            return [curve for curve, _ in fits], rest, first + second

        # The logarithms make little of rare large errors. Newton steps on E|error| add those.
        *_, logs = scale(np.log(errors / usual + _FLOOR))
        for _ in range(_NEWTON_STEPS):
            ratios = errors / usual / np.exp(logs)
            step = np.minimum(ratios / (ratios.mean(axis=0) + _TINY), _LONGEST_STEP)
            curves, rest, logs = scale(logs + step)
        return cls(features, curves, rest), (targets - predictions) / np.exp(logs)

    def __call__(self, block: HostArray, predictions: HostArray) -> HostArray:
        """Give s, as rows × outputs."""
        pairs = zip(self.by_prediction, predictions.T[:, :, None], strict=True)
        first = np.hstack([curve(own) for curve, own in pairs])
        return np.asarray(np.exp(first + self.by_feature(self.features.of(block))))

    def variables(self) -> xr.Dataset:
        """Lay it out for the store."""
        curves, rest = self.by_prediction, self.by_feature
        arrays = {
            "base": ("output", rest.base + [curve.base.item() for curve in curves]),
            "knots": (("output", "knot"), [curve.knots[0] for curve in curves]),
            "rises": (("output", "rise"), [curve.rises.ravel() for curve in curves]),
            "feature_knots": (("feature", "input_knot"), rest.knots),
            "feature_rises": (("feature", "input_rise", "output"), rest.rises),
        }
        return xr.Dataset(arrays, feature_lists.coordinates(self.features))

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> "ErrorScale":
        """Make it again from its `variables`, for a table with these columns."""
        v, features = values(group), Features.bound(feature_lists.stored(group), forms)
        pairs = zip(v["knots"][:, None], v["rises"][:, None, :, None], strict=True)
        curves = [Ramps(knots, rises, np.zeros(1)) for knots, rises in pairs]
        return cls(features, curves, Ramps(v["feature_knots"], v["feature_rises"], v["base"]))


def ranked(scores: HostArray) -> HostArray:
    """Turn n signed scores into reaches below and above the prediction, as n × 2 × outputs.

    A new score is as likely to fall into any of the n + 1 gaps between the sorted ones. Rank r
    spans the r gaps in the middle. The last has to take in an open one, so it mirrors the largest.
    """
    ordered, count = np.sort(scores, axis=0), len(scores)
    # Places among the scores, counted from 0. A half lies between two of them.
    places = (count - 1 + np.arange(1, count)[:, None] * [-1, 1]) / 2
    ends = ordered[np.floor(places).astype(int)] / 2 + ordered[np.ceil(places).astype(int)] / 2
    widest = np.broadcast_to(abs(scores).max(axis=0), (1, *ends.shape[1:]))
    return np.concatenate([np.maximum(ends * [[-1], [1]], 0), widest])


@dataclass(frozen=True)
class Intervals:
    """Intervals are a scale for each row's error, and how many of those they reach to each side."""

    scale: ErrorScale
    scores: HostArray  # as `ranked` gives them
    limits: HostArray  # the targets' floor and ceiling: 2 × outputs
    novelty: Novelty | None = None
    aging: Aging | None = None
    # The share of some test rows that lay within their intervals at `CHECKED_LEVEL`.
    coverage: float = math.nan

    @property
    def positions(self) -> list[int]:
        """The columns that it reads."""
        novel = self.novelty.positions.tolist() if self.novelty else []
        time = self.aging.position if self.aging else None
        return [*self.scale.features.column.tolist(), *novel, *([] if time is None else [time])]

    def bounds(
        self, block: HostArray, predictions: HostArray, level: float, codes: Mapping[int, HostArray]
    ) -> HostArray:
        """Give both ends, as rows × 2 × outputs. `codes` are the model's known categories."""
        reach, deviations = self.quantile(level), NormalDist().inv_cdf((1 + level) / 2)
        if self.aging:
            reach = self.aging.reaches(block, reach, deviations)
        reach = self.scale(block, predictions)[:, None] * reach
        if self.novelty:
            reach = np.hypot(reach, deviations * self.novelty.deviations(block, codes)[:, None])
        centres = np.clip(predictions, *self.limits)[:, None]
        return np.asarray(np.clip(centres + reach * [[-1], [1]], *self.limits))

    def continued(
        self,
        block: HostArray,
        predictions: HostArray,
        y: HostArray,
        codes: Mapping[int, HostArray],
        targets: Moments,
    ) -> "Intervals":
        """Check the intervals on further rows that the model had not learned, and adapt them.

        They widen or narrow toward their level, by these rows' share beside those of the scores.
        A limit gives way if the further `targets` pass it.
        """
        floor, ceiling = self.limits
        floor = np.where(targets.low >= floor, floor, np.where(targets.low < 0, -np.inf, 0))
        ceiling = np.where(targets.high <= ceiling, ceiling, np.where(targets.high > 0, np.inf, 0))
        found = replace(self, limits=np.stack([floor, ceiling]), coverage=math.nan)
        if (aging := self.aging) and aging.position is not None:
            last = reached(block[:, aging.position], aging.last)
            found = replace(found, aging=replace(aging, last=last))
        if not len(block):
            return found
        ends = self.bounds(block, predictions, CHECKED_LEVEL, codes)
        held = ((ends[:, 0] <= y) & (y <= ends[:, 1])).mean(axis=0)
        share = len(block) / (len(block) + len(self.scores))
        factor = np.exp(share * _WIDENING * (CHECKED_LEVEL - held)).clip(max=2)
        if aging := found.aging:
            found = replace(found, aging=replace(aging, wander=aging.wander * factor))
        return replace(found, scores=self.scores * factor, coverage=float(held.mean()))

    def quantile(self, level: float) -> HostArray:
        """Find the scores of rank ⌈(n + 1) · level⌉ among the n, as 2 × outputs."""
        if not 0 < level < 1:
            raise InputError(f"An interval's level cannot be {level:g}. Give a share such as 0.9.")
        count = len(self.scores)
        if (rank := math.ceil((count + 1) * level - 1e-9)) > count:
            highest = math.floor(1e5 * count / (count + 1)) / 1e5
            raise InputError(
                f"This model's intervals rest on {count:,} rows, which are too few for a level of "
                f"{level:g}. Give at most {highest:g}."
            )
        return np.asarray(self.scores[max(rank, 1) - 1])

    def notes(self, level: float) -> Iterator[str]:
        """Yield what is known of how well the intervals of this level cover."""
        if self.coverage >= 0:
            held = f"{CHECKED_LEVEL:.0%} intervals held {self.coverage:.1%} of rows"
            yield f"In the fit's test, {held}."
        # The coverage has a beta distribution, and this is about two of its deviations.
        if (luck := 2 * math.sqrt(level * (1 - level) / (len(self.scores) + 2))) > _TOLD_LUCK:
            yield (
                f"These intervals rest on only {len(self.scores):,} rows, so the share that they "
                f"hold may be off by {100 * luck:.0f} points. More training rows would steady it."
            )

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        """Lay it out for the store."""
        group = self.scale.variables().assign(
            scores=(("rank", "end", "output"), self.scores),
            limits=(("end", "output"), self.limits),
            coverage=self.coverage,
        )
        for part in (each.variables(forms) for each in (self.novelty, self.aging) if each):
            group = group.assign(part.data_vars).assign_attrs(part.attrs)
        return group

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> "Intervals":
        """Make it again from its `variables`, for a table with these columns."""
        v, scale = values(group), ErrorScale.stored(group, forms)
        novelty = Novelty.stored(group, forms) if "effect" in group else None
        aging = Aging.stored(group, forms) if "wander" in group else None
        return cls(scale, v["scores"], v["limits"], novelty, aging, float(v["coverage"]))
