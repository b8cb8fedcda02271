"""Find how a finished model's cells should change for further rows.

With Φ the 0/1 matrix of those rows × cells, and m each cell's share of the earlier rows, a change Δ
moves the scores by d = ΦΔ - m·Δ, which leaves the earlier rows' mean as it is. It minimises the
quadratic approximation of the further rows' loss, plus ΣPΔ² / 2, which stands for the earlier rows
and the penalty. P grows with a cell's earlier rows, so that a coarse cell hardly moves.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids.algebra import loops, monotone
from pipeline.terms.grids.algebra.damping import FEWEST_ROWS
from pipeline.terms.grids.algebra.grid import INPUT, MOST_SLOTS, PARTS, STRIDE, Cells
from pipeline.terms.grids.algebra.steps import CellTable

# For each grid, P is a penalty in rows, times the ratio of noise to signal, and a share of the
# cell's earlier curvature: the cells of other grids move its rows too.
_PENALTY, _OVERLAP = 2.0, 0.05
_USUAL_ROWS = 2  # that join a cell's further rows, to guess the curvature of its earlier ones
_GRIDS_AT_ONCE = 32
_f32 = np.float32


@dataclass(frozen=True, eq=False)
class SlopedRows:
    """These are binned rows with their weights (rows × 1) and slopes (rows × scores)."""

    bins: HostArray
    weight: HostArray
    descent: HostArray
    curvature: HostArray

    def __sizeof__(self) -> int:
        """Let a worker that is short of memory know that these are worth moving to its disk."""
        return sum(array.nbytes for array in vars(self).values())

    def counts(self, cells: Cells) -> CellTable:
        """Count the rows in every slot that has any, be it a cell or not."""
        given = self.bins, cells.arrays(), cells.size
        firsts = range(0, cells.grids, _GRIDS_AT_ONCE)
        lasts = [*firsts[1:], cells.grids]
        runs = zip(firsts, lasts, strict=True)
        return CellTable.joined([CellTable(*loops.slot_counts(*given, *run)) for run in runs])


class Totals(NamedTuple):
    """These are the weights of the earlier and the further rows, and the number of the latter."""

    earlier: float
    further: float
    rows: int


@dataclass(frozen=True, eq=False)
class CellWeights:
    """This lists cells by their keys, with their coefficients and the weights of their rows."""

    keys: HostArray
    beta: HostArray
    earlier: HostArray
    counts: HostArray  # of the further rows
    apart: float = 0.0  # near 1 if those lie elsewhere than the earlier rows, and else near 0

    @classmethod
    def of(
        cls,
        cells: Cells,
        beta: HostArray,
        earlier: HostArray | None,
        counts: CellTable,
        totals: Totals,
        room: int,
    ) -> Self:
        """Add the slots that several further rows share, the fullest first, while there is room.

        The earlier rows of such a slot, and any that the model did not count, are guessed.
        """
        own = np.column_stack([np.ones(len(beta)), beta[:, 0] * 0 if earlier is None else earlier])
        both = CellTable(cells.keys, np.pad(own, ((0, 0), (0, 1))).astype(_f32)) + CellTable(
            counts.keys, np.pad(counts.values, ((0, 0), (2, 0)))
        )
        stored, weights, found = both.values.T
        stored, fewest, room = stored > 0, FEWEST_ROWS, max(room - len(cells), 0)
        while np.count_nonzero(new := ~stored & (found >= fewest)) > room:
            fewest *= 2
        if earlier is None:
            sizes = np.diff(cells.first_cell)[both.keys // MOST_SLOTS]
            weights = (found + 1) / (totals.rows + sizes) * totals.earlier
        apart = _apart(weights[stored], found[stored], totals)
        guessed = (found - FEWEST_ROWS) * ((1 - apart) * totals.earlier / totals.rows)
        kept = np.flatnonzero(stored | new)
        wider = np.zeros((len(kept), beta.shape[1]), _f32)
        wider[stored[kept]] = beta
        weights = np.where(stored, weights, guessed)[kept].astype(_f32)
        return cls(both.keys[kept], wider, weights, found[kept], apart)

    def in_order(self, cells: Cells, signs: HostArray) -> Self:
        """Move each grid's coefficients to the nearest that keep its monotone inputs so."""
        table, parts = CellTable(self.keys, np.c_[self.earlier, self.beta]), []
        for place, cuts in enumerate(np.split(cells.cuts, cells.first_cut[1:-1])):
            if not signs[cuts[:, INPUT]].any():
                parts.append(table.within(place))
                continue
            slots = int(cuts[-1, PARTS] + 1) * int(cuts[-1, STRIDE])
            own = table.of_grid(place, slots)
            beta = np.ascontiguousarray(own[:, 1:])
            monotone.put_in_order(beta, own[:, 0] + 1, monotone.pairs(cuts, slots, signs))
            kept = np.flatnonzero(beta.any(axis=1))
            keys = (place * MOST_SLOTS + kept).astype(np.int32)
            parts.append(CellTable(keys, np.c_[own[:, 0], beta][kept]))
        keys, values = vars(CellTable.joined(parts)).values()
        return type(self)(keys, np.ascontiguousarray(values[:, 1:]), values[:, 0], 0 * keys)


@dataclass(frozen=True, eq=False)
class Descent:
    """This is the state of conjugate gradients, for each score by itself.

    Its cells are those that the further rows fall into, and its arrays are cells × scores.
    """

    cells: Cells
    shares: HostArray  # m, for each cell
    penalty: HostArray  # the part of P that all cells have, for each score
    precision: HostArray  # P
    change: HostArray
    residual: HostArray
    direction: HostArray

    @classmethod
    def begun(
        cls,
        cells: Cells,
        earlier: HostArray,
        apart: float,
        sums: HostArray,
        totals: Totals,
        descent: HostArray,
        usual: HostArray,
        noise: float,
    ) -> Self:
        """Start from the cells' `sums` of weights, descents and curvatures, and the total descent.

        `usual` is each score's curvature for a row of weight 1.
        """
        weight, (descents, curvatures) = sums[:, :1], np.hsplit(sums[:, 1:], 2)
        # Where both tell the same, the further rows' shares leave no way to follow their level.
        usual, trust = usual.astype(_f32), max(apart, float(totals.rows) ** -0.5)
        shares = earlier * (trust / totals.earlier) + weight[:, 0] * ((1 - trust) / totals.further)
        shares = shares.astype(_f32)
        local = (curvatures + _USUAL_ROWS * usual) / (weight + _USUAL_ROWS)
        penalty = cells.grids * _PENALTY * float(noise) * usual
        precision = penalty + cells.grids * _OVERLAP * earlier[:, None] * local
        residual = descents - shares[:, None] * descent.astype(_f32)
        return cls(cells, shares, penalty, precision, 0 * residual, residual, residual / precision)

    def product(self, rows: SlopedRows) -> HostArray:
        """Multiply the direction by these rows' part of the Hessian."""
        pulls = rows.curvature * self._moves(rows, self.direction)
        return np.asarray(
            self.cells.sums(rows.bins, pulls) - self.shares[:, None] * pulls.sum(axis=0)
        )

    def advanced(self, product: HostArray) -> Self:
        """Take a step, given the sum of every shard's `product`."""
        product = product + self.precision * self.direction
        before = _dot(self.residual, self.residual / self.precision)
        length = _ratio(before, _dot(self.direction, product))
        residual = self.residual - length * product
        scaled = residual / self.precision
        direction = scaled + _ratio(_dot(residual, scaled), before) * self.direction
        change = self.change + length * self.direction
        return replace(self, change=change, residual=residual, direction=direction)

    def effects(self, rows: SlopedRows) -> HostArray:
        """Sum g d, h d² and h e², where e is what a row would move by if it had not pulled."""
        moves = self._moves(rows, self.change)
        own = self.cells.outputs(rows.bins, 1 / self.precision)
        others = moves - own * (rows.descent - rows.curvature * moves)
        pairs = (rows.descent, moves), *((rows.curvature * each, each) for each in (moves, others))
        return np.array([_dot(*pair) for pair in pairs])

    def shortened(self, effects: HostArray, totals: Totals) -> HostArray:
        """Give the share of the change that is best if the earlier rows move as e does.

        P knows nothing of how cells overlap, and would let a batch of one class pull too far.
        """
        fall, further, others = effects
        earlier = others * totals.earlier / totals.further
        stiffness = further + earlier + self.penalty * _dot(self.change, self.change)
        return np.asarray(self.change * _ratio(fall, stiffness).clip(0, 1))

    def _moves(self, rows: SlopedRows, change: HostArray) -> HostArray:
        return np.asarray(self.cells.outputs(rows.bins, change) - self.shares @ change)


def blurred(weights: HostArray, rng: np.random.Generator) -> HostArray:
    """Round weights to the squares of whole numbers, and give those numbers.

    So no difference between cells counts single rows. The rounding is at random and without bias,
    or small batches would never add up.
    """
    roots = np.sqrt(np.maximum(weights, 0), dtype=float).astype(np.uint32)
    below = roots.astype(float)
    return np.asarray(roots + (rng.random(len(roots)) * (2 * below + 1) < weights - below**2))


def _apart(earlier: HostArray, counts: HostArray, totals: Totals) -> float:
    """Give the share of the χ² between two sets of rows in the cells that is beyond chance."""
    pooled = (earlier + counts) / (totals.earlier + totals.rows)
    found = ((earlier / totals.earlier - counts / totals.rows) ** 2 / (pooled + 1e-12)).sum()
    chance = len(counts) * (1 / totals.rows + 2 / totals.earlier)  # with the weights' rounding
    return float(1 - chance / found) if found > chance else 0.0


def _dot(left: HostArray, right: HostArray) -> HostArray:
    return np.asarray((left * right).sum(axis=0))


def _ratio(above: HostArray, below: HostArray) -> HostArray:
    return np.asarray(above / np.where(below > 0, below, np.inf), _f32)
