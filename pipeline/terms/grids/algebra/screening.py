"""Choose grids on a sample of rows: each step tries a few on the residual, and keeps the best."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray, namespace
from pipeline.objectives.objective import Objective, Slopes
from pipeline.terms.grids.algebra import loops
from pipeline.terms.grids.algebra.bins import Binning
from pipeline.terms.grids.algebra.grid import MOST_SLOTS, Cut, Grid
from pipeline.terms.grids.algebra.proposals import Proposals

# The penalties that a grid's step may have, in rows.
_PENALTIES = np.array([2, 8, 32, 128], np.float32)
_TABLE_VALUES = 2**21
_PATIENCE = 30
_FAVOURITES, _FIRST_PARTS = 16, 8


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """These are rows as the grids take them. The targets and weights are float32."""

    bins: HostArray  # inputs × rows
    y: HostArray
    weight: HostArray

    def __len__(self) -> int:
        return len(self.y)

    @classmethod
    def joined(cls, parts: Sequence["BinnedRows"]) -> "BinnedRows":
        join = namespace(parts[0].y).concatenate
        y, weight = join([part.y for part in parts]), join([part.weight for part in parts])
        return cls(join([part.bins for part in parts], axis=1), y, weight)

    def __add__(self, below: "BinnedRows") -> "BinnedRows":
        return BinnedRows.joined([self, below])

    def __getitem__(self, rows: HostArray) -> "BinnedRows":
        return BinnedRows(np.ascontiguousarray(self.bins[:, rows]), self.y[rows], self.weight[rows])

    def mean_loss(self, objective: Objective, outputs: HostArray) -> float:
        total = (objective.loss(self.y, outputs) * self.weight).sum(dtype=float)
        return float(total / self.weight.sum(dtype=float))


@dataclass(frozen=True)
class ScreeningEffort:
    """This says how many grids a screening tries, and how far it follows each."""

    steps: int  # at most
    candidates: int  # in a step
    rate: float  # the share of each grid's Newton step that is taken
    seconds: float = np.inf
    stops_early: bool = True  # when the held-back rows' loss no longer falls


@dataclass(frozen=True, eq=False)
class ChosenGrid:
    """This is the grid that one step of a screening chose, with its penalty."""

    grid: Grid
    penalty: float  # in rows
    gain: float  # the fall in the mean loss that it promised


class Stagewise:
    """This keeps the scores of some rows, which grow by one grid's step at a time."""

    def __init__(
        self, learned: BinnedRows, objective: Objective, constant: HostArray, rate: float
    ) -> None:
        self._rows, self._objective, self._rate = learned, objective, np.float32(rate)
        self._outputs = loops.padded(np.tile(constant, (len(learned), 1)))
        self._refresh()

    def _refresh(self) -> None:
        rows, width = self._rows, self._objective.width
        self._slopes: Slopes = self._objective.slopes(rows.y, self._outputs[:, :width], rows.weight)
        # For each row: the gradients, the curvatures' sum, and the gradients' sum of squares.
        descent, curvature = self._slopes
        self.terms = np.zeros((len(rows), width + 2 + -(width + 2) % loops.LANES), np.float32)
        self.terms[:, :width] = descent
        self.terms[:, width] = np.einsum("ij->i", curvature)
        self.terms[:, width + 1] = np.einsum("ij,ij->i", descent, descent)
        self.mean_curvatures = np.einsum("ij->j", curvature) / np.float32(len(rows))

    def step(self, grid: Grid, penalty: float) -> HostArray:
        """Take the grid's damped Newton step, and return it as slots × padded outputs."""
        slots, sums = grid.slots(self._rows.bins), []
        for values in map(loops.padded, self._slopes):
            sums.append(np.zeros((grid.size, values.shape[1]), np.float32))
            loops.add_by_slot(slots, values, sums[-1])
        step: HostArray = self._rate * sums[0] / (sums[1] + penalty * self.mean_curvatures.max())
        if not self._objective.is_quadratic:  # far from the optimum, a Newton step overshoots
            np.clip(step, -1, 1, out=step)
        loops.add_from_slot(slots, step, self._outputs)
        self._refresh()
        return step


def screen(
    inputs: Sequence[Binning],
    pilot: BinnedRows,
    held_back: BinnedRows,
    objective: Objective,
    constant: HostArray,
    effort: ScreeningEffort,
    seed: int,
) -> list[ChosenGrid]:
    """Choose at least one grid, in the order in which their steps were taken."""
    deadline, width = time.perf_counter() + effort.seconds, objective.width
    model, most = Stagewise(pilot, objective, constant, effort.rate), most_slots(width)
    proposals = Proposals(inputs, len(pilot), most, seed)
    slots = np.empty(len(pilot), np.uint32)
    table = np.zeros((most, model.terms.shape[1]), np.float32)

    def tried(cuts: list[Cut]) -> tuple[float, list[Cut], ChosenGrid]:
        grid = proposals.grid(cuts)
        loops.find_slots(pilot.bins, grid.cuts, grid.shift, slots)
        loops.add_by_slot(slots, model.terms, table)
        penalties = _PENALTIES * model.mean_curvatures.sum()
        score, place = loops.promise(table[: grid.size], width, penalties)
        return score, cuts, ChosenGrid(grid, float(_PENALTIES[place]), score / len(pilot))

    if len(inputs) > 2 * _FAVOURITES:
        alone = [tried([proposals.even_cut(i, _FIRST_PARTS)])[0] for i in range(len(inputs))]
        proposals.favour(np.argsort(alone)[-_FAVOURITES:].tolist())
    held_outputs = loops.padded(np.tile(constant, (len(held_back), 1)))
    chosen, losses, quarter = list[ChosenGrid](), list[float](), effort.candidates // 4
    while len(chosen) < effort.steps:
        drawn = [draw() for draw in (proposals.fresh, proposals.like_a_winner) * quarter]
        best = max(map(tried, drawn), key=lambda each: each[0])
        for _ in range(effort.candidates - len(drawn)):
            best = max(best, tried(proposals.changed(best[1])), key=lambda each: each[0])
        _, cuts, choice = best
        proposals.won(cuts)
        chosen.append(choice)
        step = model.step(choice.grid, choice.penalty)
        loops.add_from_slot(choice.grid.slots(held_back.bins), step, held_outputs)
        losses.append(held_back.mean_loss(objective, held_outputs[:, :width]))
        kept = 1 + int(np.argmin(losses)) if effort.stops_early else len(chosen)
        if len(chosen) - kept > _PATIENCE + kept // 8 or time.perf_counter() > deadline:
            break
    return chosen[:kept]


def most_slots(outputs: int) -> int:
    """With many outputs a grid has fewer slots, so that its table of sums stays small."""
    slots: int = min(MOST_SLOTS, 2 ** (_TABLE_VALUES // (outputs + 2)).bit_length() // 2)
    return slots
