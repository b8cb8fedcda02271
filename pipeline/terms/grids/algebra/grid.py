"""A grid, and the cells that a model keeps of many grids. Each cell is a neuron."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, on_gpu
from pipeline.terms.grids.algebra import launches, loops

CIRCLE = 2**32
MOST_SLOTS = 2**16


class Cut(NamedTuple):
    """A cut puts bin b of one input into part ((slope · b + offset) mod 2³²) · parts // 2³².

    A small slope gives intervals, and a large one random groups. A gap, which is bin 0, goes into
    a part of its own, numbered `parts`.
    """

    input: int
    slope: int
    offset: int
    parts: int


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid puts each row into the slot (Σ part · stride mod 2³²) >> shift, over its cuts.

    The strides number the combinations of parts or, where those are too many, hash them.
    """

    cuts: HostArray  # uint32, with a row for each: the fields of its `Cut`, and its stride
    shift: int
    size: int  # every slot is below it

    def slots(self, bins: HostArray) -> HostArray:
        """Find the slot of each row of `bins` (inputs × rows)."""
        slots = np.empty(bins.shape[1], np.uint32)
        loops.find_slots(bins, self.cuts, self.shift, slots)
        return slots


@dataclass(frozen=True, eq=False)
class Cells:
    """This holds many grids, end to end, with the slots that have a neuron. Others give 0."""

    cuts: HostArray
    first_cut: HostArray  # of each grid, and then the number of cuts
    shifts: HostArray
    slots: HostArray  # uint16, one for each cell, rising within a grid
    first_cell: HostArray  # of each grid, and then the number of cells

    @classmethod
    def of(cls, grids: Sequence[Grid], kept: Sequence[HostArray]) -> "Cells":
        """Join one or more grids. `kept` lists the slots of each."""
        return cls(
            np.concatenate([grid.cuts for grid in grids]),
            np.cumsum([0, *(len(grid.cuts) for grid in grids)]),
            np.array([grid.shift for grid in grids], np.int64),
            np.concatenate(kept).astype(np.uint16),
            np.cumsum([0, *map(len, kept)]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        def firsts(each: list[HostArray]) -> HostArray:
            return np.concatenate([[0], *map(np.diff, each)]).cumsum()

        return cls(
            np.concatenate([part.cuts for part in parts]),
            firsts([part.first_cut for part in parts]),
            np.concatenate([part.shifts for part in parts]),
            np.concatenate([part.slots for part in parts]),
            firsts([part.first_cell for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.slots)

    @property
    def grids(self) -> int:
        return len(self.shifts)

    @property
    def size(self) -> int:
        """A bound on the slot of any row, in any of the grids."""
        # A hashed grid has a shift. In the others the last cut has the largest stride.
        last = self.cuts[self.first_cut[1:] - 1].astype(np.int64)
        numbered = (last[:, 3] + 1) * last[:, 4]
        return int(np.where(self.shifts, CIRCLE >> self.shifts, numbered).max())

    def only(self, chosen: HostArray) -> "Cells":
        """Keep the cells for which `chosen` is true."""
        first = np.concatenate([[0], chosen.cumsum()])[self.first_cell]
        return replace(self, slots=self.slots[chosen], first_cell=first)

    def outputs(self, bins: Array, beta: Array) -> Array:
        """Compute H β as rows × outputs, where H is the 0/1 matrix of rows × cells."""
        if on_gpu(bins):
            return launches.cell_outputs(bins, self.arrays(), beta)
        outputs = loops.cell_outputs(bins, self.arrays(), self.size, loops.padded(beta))
        return outputs[:, : beta.shape[1]]

    def sums(self, bins: Array, values: Array) -> Array:
        """Compute Hᵀ values as cells × columns, for values of rows × columns."""
        if on_gpu(bins):
            return launches.cell_sums(bins, self.arrays(), values)
        sums = loops.cell_sums(bins, self.arrays(), self.size, loops.padded(values))
        return np.ascontiguousarray(sums[:, : values.shape[1]])

    def arrays(self) -> tuple[HostArray, ...]:
        return self.cuts, self.first_cut, self.shifts, self.slots, self.first_cell
