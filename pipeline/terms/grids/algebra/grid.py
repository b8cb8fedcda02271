"""A model keeps some cells of many grids. Each cell is a neuron."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, on_gpu
from pipeline.terms.grids.algebra import launches, loops

CIRCLE = 2**32
MOST_SLOTS = 2**16
INPUT, SLOPE, OFFSET, PARTS, STRIDE = range(5)  # the columns of a cut


@dataclass(frozen=True, eq=False)
class Cells:
    """This holds many grids, end to end, with the slots that have a neuron. Others give 0.

    A cut puts bin b of one input into part ((slope · b + offset) mod 2³²) · parts // 2³². A small
    slope gives intervals, and a large one random groups. A gap, which is bin 0, goes into a part of
    its own, numbered `parts`.

    A grid puts each row into the slot (Σ part · stride mod 2³²) >> shift, over its cuts. The
    strides number the combinations of parts or, where those are too many, hash them.
    """

    cuts: HostArray  # uint32, with a row for each: input, slope, offset, parts and stride
    first_cut: HostArray  # of each grid, and then the number of cuts
    shifts: HostArray
    slots: HostArray  # uint16, one for each cell, rising within a grid
    first_cell: HostArray  # of each grid, and then the number of cells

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
        numbered = (last[:, PARTS] + 1) * last[:, STRIDE]
        return int(np.where(self.shifts, CIRCLE >> self.shifts, numbered).max())

    def outputs(self, bins: Array, beta: Array) -> Array:
        """Compute H β as rows × outputs, where H is the 0/1 matrix of rows × cells."""
        if on_gpu(bins):
            return launches.cell_outputs(bins, self.arrays(), beta)
        outputs = loops.cell_outputs(bins, self.arrays(), self.size, loops.padded(beta))
        return outputs[:, : beta.shape[1]]

    def sums(self, bins: Array, values: Array) -> Array:
        """Compute Hᵀ values as cells × columns."""
        if on_gpu(bins):
            return launches.cell_sums(bins, self.arrays(), values)
        sums = loops.cell_sums(bins, self.arrays(), self.size, loops.padded(values))
        return sums[:, : values.shape[1]]

    @property
    def keys(self) -> HostArray:
        """For each cell, its grid's place × MOST_SLOTS + its slot."""
        firsts = MOST_SLOTS * np.arange(self.grids, dtype=np.int32)
        return np.asarray(firsts.repeat(np.diff(self.first_cell)) + self.slots)

    def having(self, keys: HostArray) -> "Cells":
        """Give the same grids with the cells that have these rising keys."""
        first_cell = keys.searchsorted(MOST_SLOTS * np.arange(self.grids + 1, dtype=np.int32))
        return replace(self, slots=keys.astype(np.uint16), first_cell=first_cell)

    def arrays(self) -> tuple[HostArray, ...]:
        return self.cuts, self.first_cut, self.shifts, self.slots, self.first_cell
