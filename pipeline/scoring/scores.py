"""Summarise the test rows' scores block by block, so that no pass keeps a value for each row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.moments import Moments
from pipeline.scoring import bands

# Margins are rounded to 16 significant bits, which bounds the histogram for any number of rows.
_DROPPED_BITS = 8
_BEYOND_ALL = 1e-3  # how far above the highest margin lies a cut that no row passes


@dataclass(frozen=True)
class Ranking:
    """A histogram of a two-class model's margins, from which its ROC curve follows.

    A row's margin is how strongly the model favours the positive class. The margins rise.
    """

    margins: HostArray
    counts: HostArray  # margins × 2: the negative rows and the positive ones, or their weights

    @classmethod
    def of(cls, margins: Array, labels: Array, weights: Array | None = None) -> "Ranking":
        """Count rows by their margins. A label is 1 for a positive row, and 0 for a negative."""
        if not len(margins):
            return cls(np.zeros(0, np.float32), np.zeros((0, 2)))
        xp, kept = namespace(margins), np.uint32(2**32 - 2**_DROPPED_BITS)
        rounded = (margins.astype(np.float32).view(np.uint32) & kept).view(np.float32)
        distinct, places = xp.unique(rounded, return_inverse=True)
        counts = xp.bincount(2 * places + labels, weights, minlength=2 * len(distinct))
        return cls(to_host(distinct), to_host(counts).reshape(-1, 2))

    def __add__(self, other: "Ranking") -> "Ranking":
        margins = np.concatenate([self.margins, other.margins])
        counts, order = np.concatenate([self.counts, other.counts]), np.argsort(margins)
        distinct, starts = np.unique(margins[order], return_index=True)
        return Ranking(distinct, np.add.reduceat(counts[order], starts))

    def roc(self) -> tuple[HostArray, HostArray] | None:
        """Compute the false and the true positive rates, or None if a class is absent."""
        if not self.counts.any(axis=0).all():
            return None
        above = np.vstack([[0, 0], self.counts[::-1].cumsum(axis=0)])
        return above[:, 0] / above[-1, 0], above[:, 1] / above[-1, 1]

    def auc(self) -> float:
        roc = self.roc()
        return float(np.trapezoid(roc[1], roc[0])) if roc else math.nan

    def average_precision(self) -> float:
        """Sum the area under the precision-recall curve in steps: a line would flatter it."""
        if not self.counts.any(axis=0).all():
            return math.nan
        recall, precision = self._precision()
        return float(np.diff(recall, prepend=0) @ precision)

    def precision_at(self, recalls: HostArray) -> HostArray:
        """Give the precision at the highest threshold that reaches each of these recalls."""
        recall, precision = self._precision()
        return precision[np.searchsorted(recall, recalls)]

    def cut_at(self, rate: float) -> float:
        """Find the lowest margin above which lies at most this share of the negatives, below 1.

        It is halfway between two bins of the histogram, so it splits none.
        """
        false = self.counts[::-1, 0].cumsum()
        failed = len(false) - 1 - int(np.searchsorted(false / false[-1], rate, side="right"))
        # Rounding was towards 0, so a bin reaches from its margin to the next one away from 0.
        pair = self.margins[failed : failed + 2]
        ends = np.stack([pair, (pair.view(np.uint32) + 2**_DROPPED_BITS).view(np.float32)])
        highest_failed = float(ends[:, 0].max())
        if len(pair) == 1:
            return highest_failed + _BEYOND_ALL * max(1, abs(highest_failed))
        return (highest_failed + float(ends[:, 1].min())) / 2

    def above(self, cut: float) -> HostArray:
        """Count the negatives and the positives whose margins reach one that `cut_at` gave."""
        half_up = (self.margins.view(np.uint32) + 2 ** (_DROPPED_BITS - 1)).view(np.float32)
        return np.asarray(self.counts[half_up.astype(float) >= cut].sum(axis=0))

    def _precision(self) -> tuple[HostArray, HostArray]:
        above = self.counts[::-1].cumsum(axis=0)
        return above[:, 1] / above[-1, 1], above[:, 1] / above.sum(axis=1)


@dataclass(frozen=True)
class ClassScore:
    """A classifier's scores on some rows. Those of two sets of rows add up."""

    confusion: HostArray  # the rows, as true × predicted
    weights: HostArray  # the sums of their weights, likewise
    ranking: Ranking | None = None  # only with two classes
    row_ranking: Ranking | None = None  # the same without the weights, if the rows have any

    @classmethod
    def of(
        cls,
        outputs: Array,
        labels: Array,
        margins: Array,
        positive: int = 1,
        weights: Array | None = None,
    ) -> "ClassScore":
        """Score outputs (rows × classes) by their largest. `margins` rank two classes' rows."""
        xp, classes = namespace(outputs), outputs.shape[1]
        cells = labels * classes + outputs.argmax(axis=1)

        def summed(weights: Array | None) -> HostArray:
            sums = (
                xp.bincount(cells, weights, classes**2) if len(cells) else np.zeros(classes**2, int)
            )
            return to_host(sums).reshape(classes, classes)

        confusion = summed(None)
        weighed = confusion if weights is None else summed(weights)
        if classes != 2:
            return cls(confusion, weighed)
        sides = labels if positive else 1 - labels
        by_row = None if weights is None else Ranking.of(margins, sides)
        return cls(confusion, weighed, Ranking.of(margins, sides, weights), by_row)

    def __add__(self, other: "ClassScore") -> "ClassScore":
        pairs = (self.ranking, other.ranking), (self.row_ranking, other.row_ranking)
        rankings = (own + later if own and later else None for own, later in pairs)
        return ClassScore(self.confusion + other.confusion, self.weights + other.weights, *rankings)

    @property
    def rows(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return float(self.weights.trace() / self.weights.sum())

    def accuracy_of(self, priors: HostArray) -> float:
        """Compute the accuracy of always answering the class with the largest prior."""
        return float(self.weights[priors.argmax()].sum() / self.weights.sum())

    @property
    def balanced_accuracy(self) -> float:
        """Average the recall over the classes that occur."""
        sizes = self.weights.sum(axis=1)
        return float(np.mean(self.weights.diagonal()[sizes > 0] / sizes[sizes > 0]))


@dataclass(frozen=True)
class ValueScore:
    """A regression's scores on some rows. Those of two sets of rows add up."""

    squared_error: HostArray  # summed over the rows with their weights, for each target
    targets: Moments
    weighted: Moments  # of the targets too
    sample: HostArray  # the targets and the outputs of some rows: 2 × rows × targets

    @classmethod
    def of(cls, outputs: Array, y: Array, every: int, weights: Array | None = None) -> "ValueScore":
        """Score outputs against y (both rows × targets), and keep one row in `every` to plot."""
        sample, targets = to_host(namespace(y).stack([y[::every], outputs[::every]])), Moments.of(y)
        weighted = targets if weights is None else targets.weighted(y, weights)
        return cls(to_host(weighted_sum((outputs - y) ** 2, weights)), targets, weighted, sample)

    def __add__(self, other: "ValueScore") -> "ValueScore":
        return ValueScore(
            self.squared_error + other.squared_error,
            self.targets + other.targets,
            self.weighted + other.weighted,
            np.concatenate([self.sample, other.sample], axis=1),
        )

    @property
    def rows(self) -> int:
        return self.targets.rows

    def mse_of(self, constant: HostArray) -> HostArray:
        """Compute each target's mean squared error if the answer were always this constant."""
        targets = self.weighted
        return np.asarray(targets.squares / targets.present + (targets.mean - constant) ** 2)

    @property
    def mse(self) -> HostArray:
        return np.asarray(self.squared_error / self.weighted.present)

    @property
    def r2(self) -> HostArray:
        """Compute each target's R², which is NaN if the target is constant on these rows."""
        return 1 - self.squared_error / np.where(self.targets.varies, self.weighted.squares, np.nan)


@dataclass(frozen=True)
class Score:
    """All of a fit's scores on some test rows, from which `metrics` computes its figures."""

    main: Any  # a ClassScore or a ValueScore
    ratios: Mapping[str, HostArray]  # the sum and the divisor of metrics that only some fits have
    has_weights: bool = False
    rates: Any = None  # a RateScore, if the loss is a deviance
    tallies: Sequence[bands.RateBins] = ()  # of the first outputs, if the rows are to be plotted

    def __add__(self, other: "Score") -> "Score":
        ratios = {name: pair + other.ratios[name] for name, pair in self.ratios.items()}
        rates = self.rates and self.rates + other.rates
        tallies = bands.added(self.tallies, other.tallies)
        return Score(self.main + other.main, ratios, self.has_weights, rates, tallies)


def defined(figure: float) -> float | None:
    """Replace a figure that JSON cannot hold, such as NaN, with None."""
    return figure if math.isfinite(figure) else None


def weighted_sum(values: Array, weights: Array | None) -> Array:
    """Sum along the rows, each times its weight if there are any."""
    return values.sum(axis=0) if weights is None else weights @ values


def mean_ratio(values: Array, weights: Array | None) -> HostArray:
    """Give the sum and the divisor of the weighted mean of one value for each row."""
    total = len(values) if weights is None else float(weights.sum())
    return np.array([float(weighted_sum(values, weights)), total])
