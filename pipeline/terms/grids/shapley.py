"""Share each grid's output among the inputs that it cuts, by their Shapley values.

A set of inputs is worth the grid's mean output when they keep the row's bins, and each other input
is drawn by itself, by its bins' shares of the training rows. With Eᵢ for the mean over input i,
that input's Shapley value is P - Eᵢ P, for the potential

    P = ∫₀¹ Πᵢ (t + (1 - t) Eᵢ) f dt / t

of the grid's table f. So one table serves every row and every input. Only the integrand's constant
part, which P - Eᵢ P cancels, is no polynomial in t, and so Gauss's rule is exact.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids.algebra import loops
from pipeline.terms.grids.algebra.grid import INPUT, MOST_SLOTS, Cells

# A grid is too large for a table if it has more combinations of parts, or its table more values.
MOST_COMBINATIONS, _MOST_VALUES = 2**17, 2**22
# The grids keep their potentials between calls, up to so many values in all.
_KEPT_VALUES = 2**23


class GridAxis(NamedTuple):
    """An axis is one input of one grid, with the parts into which the grid's cuts put its bins."""

    input: int
    parts: HostArray  # of each bin
    addends: HostArray  # what each part adds to a row's slot, before the shift
    shares: HostArray  # of the training rows, in each part


@dataclass(eq=False)
class GridGame:
    """This is one grid, as a game whose players are its inputs."""

    axes: Sequence[GridAxis]
    shift: int
    slots: HostArray
    beta: HostArray  # cells × scores
    kept: tuple[HostArray, HostArray] | None = None  # what `solved` gave

    @property
    def values(self) -> int:
        return math.prod([len(self.beta.T), *(len(axis.shares) for axis in self.axes)])

    @property
    def has_table(self) -> bool:
        return self.values <= min(MOST_COMBINATIONS * self.beta.shape[1], _MOST_VALUES)

    def add(self, bins: HostArray, found: HostArray) -> None:
        """Add to `found`, which is the inputs and then the base × scores × rows."""
        parts = [axis.parts.take(bins[axis.input]) for axis in self.axes]
        (self._add_values if self.has_table else self._add_by_rarity)(parts, found)

    def solved(self) -> tuple[HostArray, HostArray]:
        """Give the mean output, and the potential as scores × combinations of parts."""
        sums = np.zeros(1, np.uint32)
        for axis in self.axes:
            sums = np.add.outer(sums, axis.addends).ravel()
        mean = self._outputs(sums).astype(float)
        (nodes, weights), tables = _gauss(len(self.axes)), mean[None]
        odds = (1 / nodes - 1)[:, None, None]
        for axis in self.axes:  # each comes first in its turn, and is then moved to the end
            size = len(axis.shares)
            tables, mean = tables.reshape(len(tables), size, -1), mean.reshape(size, -1)
            moved = np.empty((len(nodes), tables.shape[2], size))
            np.add(tables, odds * (axis.shares @ tables)[:, None], out=moved.swapaxes(1, 2))
            tables, mean = moved, axis.shares @ mean
        potential = (weights * nodes ** (len(self.axes) - 1)) @ tables.reshape(len(nodes), -1)
        return mean, potential.reshape(len(mean), -1)

    def _add_values(self, parts: Sequence[HostArray], found: HostArray) -> None:
        (mean, potential), place = self.kept or self.solved(), np.zeros(len(parts[0]), np.int32)
        for axis, own in zip(self.axes, parts, strict=True):
            place *= len(axis.shares)
            place += own
        found[-1] += mean[:, None]
        before, places = len(mean), place.astype(np.intp)
        for axis in self.axes:
            table = potential.reshape(before, len(axis.shares), -1)
            values = table - np.einsum("anb,n->ab", table, axis.shares)[:, None]
            found[axis.input] += values.reshape(len(mean), -1).take(places, axis=1)
            before *= len(axis.shares)

    def _add_by_rarity(self, parts: Sequence[HostArray], found: HostArray) -> None:
        """Give each input of a row's output in proportion to the rows that its part rules out."""
        pairs = list(zip(self.axes, parts, strict=True))
        sums = np.add.reduce([axis.addends[own] for axis, own in pairs], dtype=np.uint32)
        rarities = [np.maximum(1 - axis.shares, 1e-9)[own] for axis, own in pairs]
        outputs = self._outputs(sums).T / sum(rarities)
        for axis, rarity in zip(self.axes, rarities, strict=True):
            found[axis.input] += outputs * rarity

    def _outputs(self, sums: HostArray) -> HostArray:
        """Map sums of addends to the coefficients of their cells, or to 0 where none is kept."""
        cells = np.zeros(MOST_SLOTS, np.int32)
        cells[self.slots] = 1 + np.arange(len(self.slots))
        padded = np.concatenate([np.zeros((1, self.beta.shape[1]), self.beta.dtype), self.beta])
        return padded.take(cells.take(sums >> self.shift, mode="clip"), axis=0)


def games(cells: Cells, beta: HostArray, shares: Sequence[HostArray]) -> list[GridGame]:
    """Make a game of each grid. `shares` has, for each input, those of its bins from 0."""
    found, room = [], _KEPT_VALUES
    for grid, shift in enumerate(cells.shifts.tolist()):
        cuts, own = (
            slice(*first[grid : grid + 2]) for first in (cells.first_cut, cells.first_cell)
        )
        game = GridGame(list(_axes(cells.cuts[cuts], shares)), shift, cells.slots[own], beta[own])
        if game.has_table and game.values <= room:
            game.kept, room = game.solved(), room - game.values
        found.append(game)
    return found


def contributions(games: Sequence[GridGame], bins: HostArray, width: int) -> HostArray:
    """Map bins (inputs × rows) to rows × the inputs and then the base × `width` scores."""
    found, bins = np.zeros((len(bins) + 1, width, bins.shape[1])), bins.astype(np.intp)
    for game in games:
        game.add(bins, found)
    return found.transpose(2, 0, 1)


def _axes(cuts: HostArray, shares: Sequence[HostArray]) -> Iterator[GridAxis]:
    for number in dict.fromkeys(cuts[:, INPUT].tolist()):
        own, every = cuts[cuts[:, INPUT] == number], np.arange(len(shares[number]), dtype=np.uint32)
        own[:, INPUT], by_bin = 0, np.empty_like(every)
        loops.find_slots(every[None], own, 0, by_bin)
        addends, parts = np.unique(by_bin, return_inverse=True)
        small = parts.astype(np.uint16 if len(addends) <= 2**16 else np.int32)
        yield GridAxis(number, small, addends, np.bincount(parts, shares[number]))


@cache
def _gauss(players: int) -> tuple[HostArray, HostArray]:
    """Give nodes in (0, 1), and weights, that integrate polynomials of a degree below `players`."""
    nodes, weights = np.polynomial.legendre.leggauss((players + 1) // 2)
    return (nodes + 1) / 2, weights / 2
