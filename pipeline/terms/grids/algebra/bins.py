"""Turn the columns of a table into the small whole numbers that grids cut. Bin 0 is a gap."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace, on_gpu
from pipeline.numerics.pooling import SEVERAL, between
from pipeline.terms.grids.algebra import loops

MOST_BINS = 1023
# Of a number's edges, this share is spread over its distinct values, and the rest over its rows.
_OVER_VALUES = 0.25
_FEWEST_JOINED = 3


@dataclass(frozen=True, eq=False)
class NumberBins:
    """This bins the numbers in one column: bin 1 + the number of `edges` below the value."""

    position: int  # in the table
    period: float  # if not 0, the value is taken modulo this, as for the time of day
    edges: HostArray
    gap_bin: int  # 0, or the median's bin if the sample had no gap to learn from

    @classmethod
    def of(cls, sample: HostArray, position: int, period: float = 0.0) -> "NumberBins":
        values = _values(sample, position, period)
        present = np.sort(values[~np.isnan(values)])
        below = 1 + np.flatnonzero(present[1:] > present[:-1])  # the rows below each possible cut
        if len(below) >= MOST_BINS:
            spread, chosen = round(_OVER_VALUES * MOST_BINS), np.zeros(len(below) + 1, bool)
            chosen[below.searchsorted(_evenly(len(present), MOST_BINS - 1 - spread), "right")] = (
                True
            )
            chosen[_evenly(len(below), spread)] = True
            below = below[chosen[:-1]]
        below = below[_spaced(below, len(present))]
        edges = between(present[below - 1], present[below])
        if len(present) < len(values) or not len(present):
            return cls(position, period, edges, 0)
        return cls(position, period, edges, 1 + int((edges < present[len(present) // 2]).sum()))

    @property
    def count(self) -> int:
        return len(self.edges) + 1

    @property
    def has_gaps(self) -> bool:
        return not self.gap_bin

    def __call__(self, block: Array) -> Array:
        xp, values = namespace(block), _values(block, self.position, self.period)
        below = _count_below(kept_on(xp, self.edges), values)
        return xp.where(xp.isnan(values), self.gap_bin, 1 + below)


@dataclass(frozen=True, eq=False)
class CategoryBins:
    """This bins the categories in one column: `codes[i]` is bin 1 + i, and any other is a gap."""

    position: int
    codes: HostArray  # as the table holds them, the commonest first
    shares: HostArray  # of the sample's rows. What they lack of 1 had a gap

    has_gaps = True

    @classmethod
    def of(cls, sample: HostArray, position: int, codes: HostArray) -> "CategoryBins":
        """Order the table's `codes` by their rows in a sample."""
        bins = cls(position, codes, codes * 0)(sample)
        counts = np.bincount(bins, minlength=len(codes) + 1)[1:]
        return cls.counted(position, codes, counts, len(sample))

    @classmethod
    def counted(
        cls, position: int, codes: HostArray, counts: HostArray, rows: int
    ) -> "CategoryBins":
        order = np.argsort(-counts, kind="stable")
        return cls(position, codes[order], counts[order] / max(rows, counts.sum()))

    @property
    def count(self) -> int:
        return len(self.codes)

    def __call__(self, block: Array) -> Array:
        xp, values = namespace(block), _values(block, self.position, 0)
        codes = kept_on(xp, self.codes)
        order = codes.argsort()
        places = order[_count_below(codes[order][:-1], values)]
        return xp.where(codes[places] == values, 1 + places, 0)


@dataclass(frozen=True, eq=False)
class OneHotBins:
    """This bins adjacent 0/1 columns that never have two 1s, as the category that they spell.

    The last column that is above ½ gives bin 2 + its place, and none gives bin 1.
    """

    positions: tuple[int, ...]

    has_gaps = False

    @property
    def count(self) -> int:
        return len(self.positions) + 1

    def __call__(self, block: Array) -> Array:
        xp = namespace(block)
        ones = block.take(xp.asarray(self.positions), axis=1) > 0.5
        places = xp.arange(1, self.count, dtype=np.uint16)
        return 1 + (ones * places).max(axis=1)


Binning = NumberBins | CategoryBins | OneHotBins


def positions(binning: Binning) -> tuple[int, ...]:
    return binning.positions if isinstance(binning, OneHotBins) else (binning.position,)


def binned(binnings: Sequence[Binning], block: Array) -> Array:
    """Bin a block of rows × columns as inputs × rows."""
    wide = max(binning.count for binning in binnings) >= 2**16
    bins = namespace(block).zeros((len(binnings), len(block)), np.uint32 if wide else np.uint16)
    for place, binning in enumerate(binnings):
        bins[place] = binning(block)
    return bins


def informative(
    binnings: Sequence[Binning], sample: HostArray, apart: Container[int] = ()
) -> list[Binning]:
    """Leave out the sample's constant inputs, and join one-hot columns unless they stay `apart`."""
    kept: list[Binning] = []
    run: list[NumberBins] = []
    taken = np.zeros(len(sample), bool)

    def close_run() -> None:
        joined = len(run) >= _FEWEST_JOINED
        kept.extend([OneHotBins(tuple(scale.position for scale in run))] if joined else run)
        run.clear()
        taken[:] = False

    for binning in binnings:
        if not binning.count or _is_constant(binning, sample):
            continue
        values = sample[:, positions(binning)[0]]
        if positions(binning)[0] in apart or not (
            isinstance(binning, NumberBins) and binning.count == 2 and np.isin(values, (0, 1)).all()
        ):
            close_run()
            kept.append(binning)
            continue
        if (taken & (values == 1)).any():
            close_run()
        run.append(binning)
        taken |= values == 1
    close_run()
    return kept


def _is_constant(binning: Binning, sample: HostArray) -> bool:
    has_edges = isinstance(binning, NumberBins) and binning.count > 1
    return not (has_edges or np.ptp(binning(sample)))


def _count_below(edges: Array, values: Array) -> Array:
    search = namespace(values).searchsorted if on_gpu(values) else loops.count_below
    return search(edges, values)


def _values(block: Array, position: int, period: float) -> Array:
    values = namespace(block).ascontiguousarray(block[:, position])
    return values % period if period else values


def _spaced(rows_below: HostArray, rows: int) -> HostArray:
    """Mark the cuts to keep, so that each bin has several rows."""
    kept, last = np.zeros(len(rows_below), bool), 0
    for place, count in enumerate(rows_below.tolist()):
        if last + SEVERAL <= count <= rows - SEVERAL:
            kept[place], last = True, count
    return kept


def _evenly(among: int, count: int) -> HostArray:
    return np.linspace(0, among, count + 2)[1:-1].astype(int)
