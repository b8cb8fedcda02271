"""An additive model: each input adds a curve that is straight between a few of its quantiles."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL, quantiles

_OUTER_QUANTILE = 0.005
# In rows. The last leaves only the mean.
_PENALTIES = np.array([1, 8, 64, 512, 1e12])


@dataclass(frozen=True)
class Ramps:
    """Between two knots of an input, the outputs change by that stretch's `rises`.

    They are level beyond the outer knots. A missing value stands at the middle knot.
    """

    knots: HostArray  # inputs × knots, rising
    rises: HostArray  # inputs × stretches × outputs
    base: HostArray  # the outputs with every input at its first knot

    @classmethod
    def fitted(
        cls, x: HostArray, y: HostArray, folds: HostArray, stretches: int, shortest: float = 0
    ) -> tuple["Ramps", HostArray]:
        """Fit by ridge regression. Also gives each row's outputs from the fit without its fold.

        `x` is rows × inputs, `y` rows × outputs, and `folds` has a label for each row. Each output
        gets the penalty with the least error out of fold. Knots lie at least `shortest` apart.
        """
        levels = np.linspace(_OUTER_QUANTILE, 1 - _OUTER_QUANTILE, stretches + 1)
        present = (column[~np.isnan(column)] for column in x.T)
        knots = np.array(
            [quantiles(own, levels) if len(own) >= SEVERAL else 0 * levels for own in present]
        )
        knots = knots.reshape(-1, len(levels))  # there may be no input
        steps = shortest * np.arange(stretches + 1)
        knots = np.maximum.accumulate(knots - steps, axis=1) + steps
        climbed = _climbed(x, knots)
        mean, centred = climbed.mean(axis=0), y - y.mean(axis=0)
        climbed -= mean
        gram, cross = climbed.T @ climbed, climbed.T @ centred
        penalised = gram + _PENALTIES[:, None, None] * np.eye(len(gram))
        tried = np.empty((len(_PENALTIES), *y.shape))
        for own in folds == np.unique(folds)[:, None]:
            rows = climbed[own]
            others = penalised - rows.T @ rows, cross - rows.T @ centred[own]
            tried[:, own] = rows @ np.linalg.solve(*others)
        best, outputs = ((tried - centred) ** 2).sum(axis=1).argmin(axis=0), np.arange(y.shape[1])
        rises = np.linalg.solve(penalised, cross)[best, :, outputs].T
        ramps = cls(knots, rises.reshape(-1, stretches, y.shape[1]), y.mean(axis=0) - mean @ rises)
        return ramps, y.mean(axis=0) + tried[best, :, outputs].T

    def __call__(self, x: HostArray) -> HostArray:
        """Map rows × inputs to rows × outputs."""
        rises = self.rises.reshape(-1, len(self.base))
        return np.asarray(_climbed(x, self.knots) @ rises + self.base)


def _climbed(x: HostArray, knots: HostArray) -> HostArray:
    """Give the share of each stretch that lies below each row. One of no length is a step."""
    x = np.where(np.isnan(x), knots[:, knots.shape[1] // 2], x)[:, :, None]
    low, length = knots[:, :-1], np.diff(knots)
    shares = np.clip(x - low, 0, length) / np.where(length > 0, length, 1)
    return np.where(length > 0, shares, x > low).reshape(len(x), low.size)
