"""These float64 statistics of columns can be merged, and define their standardisation."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host


@dataclass(frozen=True)
class Moments:
    rows: int
    mean: HostArray
    squares: HostArray  # about the mean, so that a large offset costs no digits
    low: HostArray
    high: HostArray
    present: HostArray  # the rows that have a value, and not NaN

    @classmethod
    def of(cls, x: Array) -> "Moments":
        if not len(x):
            return cls(0, *(np.full(x.shape[1], value) for value in (0.0, 0.0, np.inf, -np.inf, 0)))
        xp, mean = namespace(x), x.sum(axis=0) / len(x)
        present, centred, lows, highs = xp.full(x.shape[1], float(len(x))), x - mean, x, x
        if xp.isnan(mean).any():
            gaps = xp.isnan(x)
            present = present - gaps.sum(axis=0)
            mean = xp.where(gaps, 0, x).sum(axis=0) / xp.maximum(present, 1)
            centred = xp.where(gaps, 0, x - mean)
            lows, highs = xp.where(gaps, np.inf, x), xp.where(gaps, -np.inf, x)
        squares = xp.einsum("ij,ij->j", centred, centred)
        found = [mean, squares, lows.min(axis=0), highs.max(axis=0), present]
        return cls(len(x), *to_host(xp.stack(found)))

    def __add__(self, other: "Moments") -> "Moments":
        if not other.rows:
            return self
        present, gap = self.present + other.present, other.mean - self.mean
        share = other.present / np.maximum(present, 1)
        return Moments(
            self.rows + other.rows,
            self.mean + gap * share,
            self.squares + other.squares + gap**2 * (self.present * share),
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            present,
        )

    def __getitem__(self, kept: HostArray) -> "Moments":
        arrays = self.mean, self.squares, self.low, self.high, self.present
        return Moments(self.rows, *(array[kept] for array in arrays))

    @property
    def varies(self) -> HostArray:
        return (self.high > self.low) & (self.squares > 0)

    @property
    def scale(self) -> HostArray:
        return np.where(self.varies, np.sqrt(self.squares / np.maximum(self.present, 1)), 1.0)

    def standardise(self, x: Array) -> Array:
        return standardised(x, np.stack([self.low, self.high, self.mean, self.scale]))


def within_reach(x: Array, low: HostArray, high: HostArray, reach: HostArray) -> Array:
    """Make a gap of each value that lies further than `reach` beyond its column's bounds."""
    xp = namespace(x)
    return xp.where((x < xp.asarray(low - reach)) | (x > xp.asarray(high + reach)), np.nan, x)


def standardised(x: Array, statistics: HostArray) -> Array:
    """Standardise by the rows low, high, mean, scale and perhaps reach. A gap becomes the mean.

    The bounds keep an outlying test row from extrapolating far.
    """
    xp = namespace(x)
    if len(statistics) > 4:
        x = within_reach(x, *statistics[[0, 1, 4]])
    low, high, mean, scale = xp.asarray(statistics[:4])
    z = xp.where(xp.isnan(x), mean, xp.clip(x, low, high))
    z -= mean
    z /= scale
    return z
