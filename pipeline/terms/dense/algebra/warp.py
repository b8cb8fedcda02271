"""A warp rescales each standardised input again, to tame heavy tails and rare 1s."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics import columnwise
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu
from pipeline.numerics.pooling import SEVERAL, median

# The standard deviation of normal values, in median absolute deviations.
_SIGMA = 1.4826
# A column's usual departure from its median becomes at most this: the gap of an even 0/1 column.
_GAP = 2


@dataclass(frozen=True)
class Warp:
    """A warp turns z into gain · z, or if bent gain · (asinh((z - centre) / width) - mean)."""

    gain: HostArray
    spread: HostArray  # the standard deviations that result
    bend: HostArray | None = None  # three rows: centre, width and mean

    @classmethod
    def none(cls, features: int) -> "Warp":
        return cls(np.ones(features), np.ones(features))

    @classmethod
    def robust(cls, z: HostArray, span: HostArray) -> "Warp":
        """Fit a warp to a sample. The range of all rows, `span`, serves where that is constant."""
        centre = np.array([median(column) for column in z.T])
        spread = _SIGMA * np.array([median(column) for column in abs(z - centre).T])
        usual = np.array([_departure(*pair) for pair in zip((z - centre).T, span, strict=True)])
        width = np.where(spread > 0, spread, usual)
        bent = np.arcsinh((z - centre) / width)
        gain = 1 / np.maximum(bent.std(axis=0), np.arcsinh(usual / width) / _GAP)
        bend = np.stack([centre, width, bent.mean(axis=0)])
        return cls(np.ones(len(span)), bent.std(axis=0), bend).times(gain)

    def times(self, factors: HostArray) -> "Warp":
        """Multiply the gains, and then bring them to an average variance of 1."""
        factors = factors / (float(np.mean((self.spread * factors) ** 2)) or 1) ** 0.5
        return replace(self, gain=self.gain * factors, spread=self.spread * factors)

    def __call__(self, z: Array) -> Array:
        xp = namespace(z)
        if self.bend is not None and not on_gpu(z):
            given = z, self.bend, self.gain
            return columnwise.bent(*(np.ascontiguousarray(array, float) for array in given))
        if self.bend is not None:
            centre, width, mean = xp.asarray(self.bend)
            z = xp.arcsinh((z - centre) / width) - mean
        return z * xp.asarray(self.gain)


def _departure(deviations: HostArray, otherwise: float) -> float:
    away = abs(deviations[deviations != 0])
    return median(away) if len(away) >= SEVERAL else otherwise
