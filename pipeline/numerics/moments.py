"""These float64 statistics of columns can be merged, and define their standardisation."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics import columnwise
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host

_STEPS = 32  # in a standard deviation, for the bounds that a model stores


@dataclass(frozen=True)
class Moments:
    """Moments are the mean, spread and range of each column, which blocks of rows can merge."""

    rows: int
    mean: HostArray
    squares: HostArray  # about the mean, so that a large offset costs no digits
    low: HostArray
    high: HostArray
    present: HostArray  # the rows that have a value, and not NaN, or the sum of their weights

    @classmethod
    def of(cls, x: Array) -> "Moments":
        if not len(x):
            return cls(0, *(np.full(x.shape[1], value) for value in (0.0, 0.0, np.inf, -np.inf, 0)))
        if not on_gpu(x):
            return cls(len(x), *columnwise.moments(np.ascontiguousarray(x, float)))
        # A GPU gives each result of a reduction its own threads only if its values are adjacent.
        xp = namespace(x)
        columns = xp.ascontiguousarray(x.T)
        gaps = xp.isnan(columns)
        present = (~gaps).sum(axis=1).astype(float)
        mean = xp.where(gaps, 0, columns).sum(axis=1) / xp.maximum(present, 1)
        squares = (xp.where(gaps, 0, columns - mean[:, None]) ** 2).sum(axis=1)
        low = xp.where(gaps, np.inf, columns).min(axis=1)
        high = xp.where(gaps, -np.inf, columns).max(axis=1)
        return cls(len(x), *to_host(xp.stack([mean, squares, low, high, present])))

    def weighted(self, x: Array, weights: Array) -> "Moments":
        """Give the moments of the same rows `x`, which have no gaps, with these weights."""
        total = float(weights.sum())
        mean = weights @ x / (total or 1)
        squares, present = to_host(weights @ (x - mean) ** 2), np.full(x.shape[1], total)
        return Moments(self.rows, to_host(mean), squares, self.low, self.high, present)

    def __add__(self, other: "Moments") -> "Moments":
        if not other.rows:
            return self
        present, gap = self.present + other.present, other.mean - self.mean
        share = other.present / np.where(present > 0, present, 1)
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
        return np.where(
            self.varies, np.sqrt(self.squares / np.where(self.varies, self.present, 1)), 1.0
        )

    def blurred(self) -> "Moments":
        """Move the bounds, which are single rows' values, out to the next step, but not past 0."""
        step = self.scale / _STEPS
        below, above = np.ceil(abs(np.stack([self.low, self.high]) - self.mean) / step + 0.01)
        low = np.maximum(self.mean - below * step, np.where(self.low >= 0, 0, -np.inf))
        high = np.minimum(self.mean + above * step, np.where(self.high <= 0, 0, np.inf))
        return replace(self, low=low, high=high)

    @property
    def statistics(self) -> HostArray:
        """The rows low, high, mean and scale, as `standardised` takes them."""
        return np.stack([self.low, self.high, self.mean, self.scale])


def standardised(x: Array, statistics: HostArray) -> Array:
    """Standardise by the rows low, high, mean, scale and perhaps reach. A gap becomes the mean.

    The bounds keep an outlying test row from extrapolating far. A value that lies further than
    `reach` beyond them counts as a gap.
    """
    if not on_gpu(x):
        return columnwise.standardised(*(np.ascontiguousarray(a, float) for a in (x, statistics)))
    xp = namespace(x)
    low, high, mean, scale, *reach = xp.asarray(statistics)
    near = (x >= low - reach[0]) & (x <= high + reach[0]) if reach else ~xp.isnan(x)
    z = xp.where(near, xp.clip(x, low, high), mean)
    z -= mean
    z /= scale
    return z
