"""Compare predictions with targets in bands of rising prediction, to plot calibration and lift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.pooling import SEVERAL

MOST_OUTPUTS = 10
_MOST_BINS = 2048
_LEAST_DOUBT = 1e-16
_MOST_BANDS, _BAND_ROWS = 10, 25


@dataclass(frozen=True)
class RateBins:
    """This sums one output's rows in bins of the predicted rate. Those of two sets of rows add up.

    A bin is the leading bits of the rate, as many as leave at most `_MOST_BINS` in use. So the bins
    suit any scale, and do not depend on how the rows were cut into blocks.
    """

    keys: HostArray  # rising
    dropped: int  # the bits that the keys lack
    sums: HostArray  # 4 × bins: the rows, and the weighted sizes, predictions and targets

    @classmethod
    def of(cls, predicted: Array, y: Array, sizes: Array, weights: Array, odds: bool) -> "RateBins":
        """A rate is a prediction over its row's size. Each array has one value a row.

        Probabilities are binned by their `odds`, which keep apart those that crowd near 1.
        """
        xp, rates = namespace(y), (predicted / sizes).astype(np.float64)
        bits = (rates / xp.maximum(1 - rates, _LEAST_DOUBT) if odds else rates).view(np.int64)
        keys = xp.where(bits < 0, bits ^ (2**63 - 1), bits)  # in the order of the rates
        parts = xp.ones(len(y)), sizes * weights, predicted * weights, y * weights
        return cls._binned(keys, 0, parts)

    def __add__(self, other: "RateBins") -> "RateBins":
        dropped = max(self.dropped, other.dropped)
        keys = np.concatenate([each.keys >> (dropped - each.dropped) for each in (self, other)])
        return self._binned(keys, dropped, list(np.hstack([self.sums, other.sums])))

    @classmethod
    def _binned(cls, keys: Array, dropped: int, parts: Sequence[Array]) -> "RateBins":
        xp, more = namespace(keys), 0
        if len(keys) > _MOST_BINS:  # two neighbours stay apart while a bit that differs is kept
            ordered = xp.sort(keys).view(np.uint64)
            more = int(xp.sort(ordered[1:] ^ ordered[:-1])[-_MOST_BINS]).bit_length()
        distinct, places = xp.unique(keys >> more, return_inverse=True)
        sums = xp.stack([xp.bincount(places, part) for part in parts])
        return cls(to_host(distinct), dropped + more, to_host(sums))

    def bands(self) -> HostArray:
        """Join the bins into bands of about equal size, none of so few rows as to give one away.

        It gives 3 × bands: the share of the whole size, and the predicted and the observed rate.
        """
        rows, sizes = self.sums[:2].cumsum(axis=1)
        count = int(np.clip(rows[-1] // _BAND_ROWS, 1, _MOST_BANDS))
        starts, before = [0], 0
        for last in np.searchsorted(sizes, sizes[-1] * np.arange(1, count) / count):
            if before + SEVERAL <= rows[last] <= rows[-1] - SEVERAL:
                starts, before = [*starts, last + 1], rows[last]
        _, size, predicted, observed = np.add.reduceat(self.sums, starts, axis=1)
        return np.stack([size / sizes[-1], predicted / size, observed / size])


def tallies(
    predicted: Array, y: Array, sizes: Array | None, weights: Array | None, odds: bool = False
) -> list[RateBins]:
    """Tally the first outputs. The predictions and y are rows × outputs, and may have no rows."""
    ones = namespace(y).ones(len(y))
    sizes, weights = (ones if each is None else each for each in (sizes, weights))
    shown = range(min(y.shape[1], MOST_OUTPUTS) if len(y) else 0)
    return [RateBins.of(predicted[:, k], y[:, k], sizes, weights, odds) for k in shown]


def added(own: Sequence[RateBins], later: Sequence[RateBins]) -> Sequence[RateBins]:
    """Add the tallies of two sets of rows, either of which may have none."""
    return [a + b for a, b in zip(own, later, strict=True)] if own and later else own or later


def arrays(found: Sequence[RateBins], outputs: int) -> dict[str, xr.DataArray]:
    """Lay out the bands for the store, unless no output has two. NaN fills what an output lacks."""
    bands = [each.bands() for each in found]
    if (most := max((own.shape[1] for own in bands), default=0)) < 2:
        return {}
    table = np.full((3, most, outputs), np.nan)
    for output, own in enumerate(bands):
        table[:, : own.shape[1], output] = own
    return {
        f"band_{name}": xr.DataArray(values, dims=("band", "output"))
        for name, values in zip(("share", "prediction", "target"), table, strict=True)
    }
