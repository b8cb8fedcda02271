"""Bin a few rows and find their cells by binary search, in compiled loops.

The loops for many rows spread each grid's cells over a table first, which few rows cannot repay.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit
from pipeline.terms.grids.algebra.bins import Binning, CategoryBins, NumberBins, OneHotBins
from pipeline.terms.grids.algebra.grid import CIRCLE, Cells

MOST_ROWS = 32
_SCALE, _LEVELS, _ONE_HOT = range(3)


@dataclass(frozen=True, eq=False)
class Lookup:
    """This predicts a few rows. The inputs' edges, codes or positions lie end to end in `keys`."""

    # For each input: its kind, its column, its gap's bin, and where its keys start and stop.
    inputs: HostArray
    periods: HostArray
    keys: HostArray
    numbers: HostArray  # the bin of each key that is a category's code
    cells: Cells

    @classmethod
    def of(cls, binnings: Sequence[Binning], cells: Cells) -> "Lookup":
        fields, keys, numbers = [], [], []
        for each in binnings:
            match each:
                case NumberBins():
                    fields.append((_SCALE, each.position, each.gap_bin))
                    keys.append(each.edges)
                case CategoryBins():
                    fields.append((_LEVELS, each.position, 0))
                    keys.append(each.codes)
                case OneHotBins():
                    fields.append((_ONE_HOT, 0, 0))
                    keys.append(np.array(each.positions, float))
            order = (
                keys[-1].argsort() if isinstance(each, CategoryBins) else np.arange(len(keys[-1]))
            )
            keys[-1] = keys[-1][order]
            numbers.append(1 + order)
        ends = np.cumsum([0, *map(len, keys)])
        periods = np.array([getattr(each, "period", 0) for each in binnings], float)
        inputs = np.column_stack([fields, ends[:-1], ends[1:]])
        return cls(inputs, periods, np.concatenate(keys), np.concatenate(numbers), cells)

    def outputs(self, block: HostArray, beta: HostArray) -> HostArray:
        """Give what `Cells.outputs` does for the binned rows of a block of the table."""
        cells, rows = self.cells, np.ascontiguousarray(block, float)
        bins = _binned(rows, self.inputs, self.periods, self.keys, self.numbers)
        return _summed(bins, cells.arrays(), beta)


@jit(nogil=True)
def _binned(
    block: HostArray, inputs: HostArray, periods: HostArray, keys: HostArray, numbers: HostArray
) -> HostArray:
    bins = np.zeros((len(block), len(inputs)), np.int64)
    for i in range(len(block)):
        for j in range(len(inputs)):
            kind, position, gap, start, stop = inputs[j]
            value = block[i, position] % periods[j] if periods[j] else block[i, position]
            place = start + np.searchsorted(keys[start:stop], value)
            if kind == _SCALE:
                bins[i, j] = gap if np.isnan(value) else 1 + place - start
            elif kind == _LEVELS:
                bins[i, j] = numbers[place] if place < stop and keys[place] == value else 0
            else:
                bins[i, j] = 1
                for k in range(start, stop):
                    bins[i, j] = 2 + k - start if block[i, int(keys[k])] > 0.5 else bins[i, j]
    return bins


@jit(nogil=True)
def _summed(bins: HostArray, grids: tuple[HostArray, ...], beta: HostArray) -> HostArray:
    cuts, first_cut, shifts, slots, first_cell = grids
    outputs = np.zeros((len(bins), beta.shape[1]), np.float32)
    for i in range(len(bins)):
        for g in range(len(shifts)):
            slot = np.int64(0)
            for c in range(first_cut[g], first_cut[g + 1]):
                own, parts = bins[i, cuts[c, 0]], np.int64(cuts[c, 3])
                angle = (np.int64(cuts[c, 1]) * own + np.int64(cuts[c, 2])) & (CIRCLE - 1)
                slot += ((angle * parts) >> 32 if own else parts) * np.int64(cuts[c, 4])
            slot = (slot & (CIRCLE - 1)) >> shifts[g]
            cell, size = first_cell[g], first_cell[g + 1] - first_cell[g]
            while size > 1:
                cell += (size >> 1) * (slots[cell + (size >> 1)] <= slot)
                size -= size >> 1
            if size and slots[cell] == slot:
                for k in range(beta.shape[1]):
                    outputs[i, k] += beta[cell, k]
    return outputs
