"""Choose the probability above which a model of two classes predicts the positive one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings.thresholds import ERRORS, ThresholdRule

_FEW_ROWS = 100  # a share of so many rows is known to about ±0.1
_CERTAIN = 1e-12  # how near a threshold may come to 0 or 1
_ROUNDING = 1e-12  # of a sum of weights
# The best of many cuts always looks cheaper on the rows that chose it.
_CONVINCING_ERRORS = 3


@dataclass(frozen=True)
class Decision:
    """This is a threshold on the positive class's probability, with the evidence for it."""

    threshold: float
    reasons: Sequence[str] = ()
    doubts: Sequence[str] = ()

    def class_weights(self, positive: int) -> HostArray:
        """Give the weights by which the two classes tie at the threshold."""
        return np.where(np.arange(2) == positive, 1 - self.threshold, self.threshold)


@dataclass(frozen=True)
class Cuts:
    """These are all the ways to part some rows by their probability, from the highest down.

    Each array has a row for each cut, and columns for the negative and the positive rows above it.
    """

    probabilities: HostArray  # the distinct ones, falling. The first cut lies above them all
    weights: HostArray
    squares: HostArray  # of the weights

    @classmethod
    def of(cls, probability: HostArray, is_positive: HostArray, weight: HostArray) -> "Cuts":
        clipped = np.clip(probability.astype(float), _CERTAIN, 1 - _CERTAIN)
        distinct, places = np.unique(-clipped, return_inverse=True)
        cells, size = 2 * (places + 1) + is_positive.astype(int), 2 * (len(distinct) + 1)
        sums = (np.bincount(cells, weight.astype(float) ** power, size) for power in (1, 2))
        return cls(-distinct, *(each.reshape(-1, 2).cumsum(axis=0) for each in sums))

    def meeting(self, rule: ThresholdRule) -> Decision:
        """Find the most recall at a precision, or the most precision at a recall."""
        if not self.weights[-1].all():
            raise InputError(
                "The held-back rows lack one of the two classes, so they cannot choose a threshold "
                f"by its {rule.figure}. Use more rows, or give threshold a probability."
            )
        figures = self._figures()
        own = figures.pop(rule.figure)
        [other] = figures.values()
        if not len(met := np.flatnonzero(own >= rule.least - _ROUNDING)):
            raise InputError(
                f"No threshold gives a {rule.figure} of {rule.least:g} on the held-back rows, "
                f"where the most is {np.floor(1000 * own.max()) / 1000:g}. Ask for less, or "
                "improve the model."
            )
        cut = met[np.lexsort((own[met], other[met]))[-1]]
        counted = (cut, slice(None)) if rule.figure == "precision" else (-1, 1)
        rows = self.weights[counted].sum() ** 2 / self.squares[counted].sum()
        doubt = (
            f"The threshold rests on only {rows:.0f} held-back row(s), so the {rule.figure} of new "
            f"rows may fall well short of {rule.least:g}. Use more rows."
        )
        return self._chosen(cut, [doubt] * bool(round(rows) < _FEW_ROWS))

    def cheapest(self, costs: Mapping[str, float]) -> Decision:
        """Take the threshold that is best for true probabilities, unless the rows refute it."""
        false, missed = (costs[name] for name in ERRORS)
        implied = float(np.clip(false / (false + missed), _CERTAIN, 1 - _CERTAIN))
        start, prices = int((self.probabilities > implied).sum()), np.array([-false, missed])
        savings = (self.weights - self.weights[start]) @ prices
        # The saving on a row that breaks even has the product of the costs as its variance.
        errors = np.sqrt(abs(self.squares - self.squares[start]).sum(axis=1) * false * missed)
        if len(better := np.flatnonzero(savings > _CONVINCING_ERRORS * errors)):
            return self._chosen(better[savings[better].argmax()], [])
        reason = (
            f"Took the threshold {implied:.4g} from the costs, as the held-back rows showed no "
            "other to be clearly cheaper."
        )
        return Decision(implied, [reason])

    def _figures(self) -> dict[str, HostArray]:
        true, flagged = self.weights[:, 1], self.weights.sum(axis=1)
        precision = true / np.where(flagged > 0, flagged, 1)
        return {"precision": precision, "recall": true / (true[-1] or 1)}

    def _chosen(self, cut: int, doubts: Sequence[str]) -> Decision:
        threshold = float(np.r_[1, self.probabilities, 0][cut : cut + 2].mean())
        figures = " and ".join(f"{name} {own[cut]:.3f}" for name, own in self._figures().items())
        reason = f"Chose the threshold {threshold:.4g} on the held-back rows, with {figures} there."
        return Decision(threshold, [reason], doubts)
