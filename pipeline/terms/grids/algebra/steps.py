"""Take the steps of given grids in turn, each a damped Newton step for the rows in its cells.

The loops keep a row's *derivatives* in one row of float32: minus the gradients g, the curvatures
h, Σg², and a 1 that counts the row. Sums over a cell have the same layout. The objective gives them
anew every few steps, and in between they follow its quadratic approximation.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.objectives.objective import Objective
from pipeline.terms.grids.algebra import loops, monotone
from pipeline.terms.grids.algebra.damping import FEWEST_ROWS, Damping
from pipeline.terms.grids.algebra.device_rows import DeviceRows
from pipeline.terms.grids.algebra.grid import MOST_SLOTS, PARTS, Cells
from pipeline.terms.grids.algebra.loops import compiled
from pipeline.terms.grids.algebra.proposals import length

STEPS_AT_ONCE = 6
# What a step needs beside its grid's cuts. The gain is the fall in the loss that it promised.
STEP = np.dtype([("shift", "i8"), ("slots", "i8"), ("penalty", "f4"), ("gain", "f4")])
_f32 = np.float32


@dataclass(frozen=True, eq=False)
class BinnedRows:
    """These are rows as the grids take them, with their scores so far. Numbers are float32."""

    bins: Array  # inputs × rows. It may go on beyond the last row
    y: Array
    weight: Array
    scores: Array

    def __len__(self) -> int:
        return len(self.y)

    def __sizeof__(self) -> int:
        """Let a worker that is short of memory know that these are worth moving to its disk."""
        return sum(array.nbytes for array in vars(self).values())

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        join = namespace(parts[0].y).concatenate
        bins, *others = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(join(bins, axis=1), *map(join, others))

    def head(self, count: int) -> Self:
        """View the first rows, without copying them."""
        return type(self)(self.bins, self.y[:count], self.weight[:count], self.scores[:count])

    def taken(self, places: Array) -> Self:
        bins, *others = vars(self).values()
        return type(self)(
            bins.take(places, axis=1), *(each.take(places, axis=0) for each in others)
        )

    def on(self, xp: Any) -> "BinnedRows":
        """Move them to the device of that array library."""
        return BinnedRows(*map(to_host if xp is np else xp.asarray, vars(self).values()))

    def derivatives(self, objective: Objective) -> Array:
        xp, slopes = namespace(self.y), objective.slopes(self.y, self.scores, self.weight)
        if xp is np:
            return _packed(*(np.ascontiguousarray(each, _f32) for each in slopes))
        squares = (slopes.descent**2).sum(axis=1, keepdims=True)
        packed = xp.concatenate([*slopes, squares, xp.ones(squares.shape, _f32)], axis=1)
        return xp.ascontiguousarray(packed, _f32)


@dataclass(frozen=True, eq=False)
class CellTable:
    """This holds a row of values for some cells of a plan's grids. Any other cell has zeros."""

    keys: HostArray  # int32 and rising: the grid's place × MOST_SLOTS + the slot
    values: HostArray

    def __add__(self, other: Self) -> Self:
        return type(self)(*_merged(self.keys, self.values, other.keys, other.values))

    def __mul__(self, factors: HostArray | float) -> Self:
        return replace(self, values=(self.values * factors).astype(_f32))

    def within(self, place: int) -> Self:
        """Give the part that is of one grid."""
        own = slice(*self.keys.searchsorted(MOST_SLOTS * np.arange(place, place + 2, dtype="i4")))
        return type(self)(self.keys[own], self.values[own])

    def of_grid(self, place: int, slots: int) -> HostArray:
        """Give the values of all slots of one grid."""
        own, values = self.within(place), np.zeros((slots, self.values.shape[1]), _f32)
        values[own.keys % MOST_SLOTS] = own.values
        return values

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls(np.zeros(0, np.int32), np.zeros((0, width), _f32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*((p.keys, p.values) for p in parts), strict=True)))


@dataclass(frozen=True, eq=False)
class Plan:
    """A plan lists some grids, in the order of their steps."""

    grids: HostArray  # as `proposals` lays them out
    steps: HostArray  # a STEP for each
    rate: float  # the share of each Newton step that is taken
    signs: HostArray  # of each input's monotone effect, or 0

    def __len__(self) -> int:
        return len(self.grids)

    @classmethod
    def interleaved(cls, plans: Sequence[Self]) -> Self:
        """Join plans that were made side by side: first the first step of each, and so on."""
        order = np.concatenate([np.arange(len(plan)) for plan in plans]).argsort(kind="stable")
        grids, steps = zip(*((plan.grids, plan.steps) for plan in plans), strict=True)
        return replace(
            plans[0], grids=np.concatenate(grids)[order], steps=np.concatenate(steps)[order]
        )

    def solving(self, penalty: float) -> Self:
        """Make the plan whose steps are those of Gauss-Seidel, for one penalty on all cells."""
        steps = self.steps.copy()
        steps["penalty"] = penalty
        return replace(self, steps=steps, rate=1.0)

    def cells(self, keys: HostArray) -> Cells:
        used = self.grids[:, :, PARTS] > 0
        first_cut = np.concatenate([[0], used.sum(axis=1).cumsum()])
        shifts = self.steps["shift"].copy()
        return Cells(self.grids[used], first_cut, shifts, keys[:0], 0 * first_cut).having(keys)

    def outputs(self, bins: Array, beta: CellTable) -> Array:
        return self.cells(beta.keys).outputs(bins, namespace(bins).asarray(beta.values))

    def coefficients(self, sums: CellTable, objective: Objective, least: float) -> CellTable:
        """Find each cell's step from its sums over all rows.

        A cell is left out unless it gains `least` times as much as noise alone would. That follows
        the residual and not the signal, so the cells of an exact model all stay.
        """
        given = self.steps, objective.width, _f32(self.rate), step_limit(objective), _f32(least)
        beta = CellTable(*_coefficients(sums.keys, sums.values, *given))
        if not self.signs.any():
            return beta
        return CellTable.joined([self._in_order(place, beta, sums) for place in range(len(self))])

    def _in_order(self, place: int, beta: CellTable, sums: CellTable) -> CellTable:
        (_, slots, penalty, _), width = self.steps[place], beta.values.shape[1]
        values, weights = beta.of_grid(place, slots), sums.of_grid(place, slots)[:, width] + penalty
        monotone.put_in_order(values, weights, monotone.pairs(self.grids[place], slots, self.signs))
        kept = np.flatnonzero(values.any(axis=1))
        return CellTable((place * MOST_SLOTS + kept).astype(np.int32), values[kept])


class Workspace(NamedTuple):
    """The loops share these arrays. The first two hold zeros between steps."""

    sums: HostArray  # slots × derivatives
    changes: HostArray  # slots × scores
    slots: HostArray  # of each row
    occupied: HostArray
    # The steps write out their cells' sums here, and count them in `written`.
    keys: HostArray
    values: HostArray
    written: HostArray

    @classmethod
    def of(cls, rows: int, width: int, slots: int) -> Self:
        room, columns = STEPS_AT_ONCE * min(rows, slots), _columns(width)
        tables = np.zeros((slots, columns), _f32), np.zeros((slots, width), _f32)
        places = np.empty(rows, np.uint32), np.empty(slots + 1, np.uint32)
        cells = np.empty(room, np.int32), np.empty((room, columns), _f32), np.zeros(1, int)
        return cls(*tables, *places, *cells)

    def emptied(self) -> CellTable:
        count, self.written[0] = self.written[0], 0
        return CellTable(self.keys[:count].copy(), self.values[:count].copy())


def step_limit(objective: Objective) -> np.float32:
    """Far from the optimum, a Newton step overshoots unless the loss is quadratic."""
    return _f32(1e30 if objective.is_quadratic else 2)


def swept(
    rows: BinnedRows, objective: Objective, plan: Plan, before: CellTable, shards: int
) -> CellTable:
    """Take a plan's steps on one of so many shards of the rows, and give its cells' sums.

    Each shard follows steps of its own, so that it need not wait for the others. The sums of all
    give an average of those. A cell's coefficient `before`, which the scores hold, is replaced.
    """
    rows = replace(rows, scores=rows.scores.copy())
    damping = Damping(_f32(plan.rate), step_limit(objective), shards, plan.signs)
    sweep = _sweep_on_device if on_gpu(rows.y) else _sweep_on_host
    return CellTable.joined(list(sweep(rows, objective, plan, before, damping)))


def _sweep_on_host(
    rows: BinnedRows, objective: Objective, plan: Plan, before: CellTable, damping: Damping
) -> Iterator[CellTable]:
    space = Workspace.of(len(rows), objective.width, int(plan.steps["slots"].max()))
    for first in range(0, len(plan), STEPS_AT_ONCE):
        last = min(len(plan), first + STEPS_AT_ONCE)
        given = plan.grids, plan.steps, first, last, before.keys, before.values
        _sweep(rows.bins, rows.derivatives(objective), rows.scores, *given, damping, space)
        yield space.emptied()


def _sweep_on_device(
    rows: BinnedRows, objective: Objective, plan: Plan, before: CellTable, damping: Damping
) -> Iterator[CellTable]:
    for first in range(0, len(plan), STEPS_AT_ONCE):
        moving = DeviceRows(rows.bins, rows.derivatives(objective), rows.scores, damping)
        for place in range(len(plan))[first : first + STEPS_AT_ONCE]:
            old = before.of_grid(place, plan.steps[place]["slots"]) if len(before.keys) else None
            moving.take_step(plan.grids, plan.steps, place, old)
        yield CellTable(*moving.cell_sums())


@compiled
def _columns(width: int) -> int:
    return 2 * width + 2 + -(2 * width + 2) % loops.LANES


@compiled
def _packed(descent: HostArray, curvature: HostArray) -> HostArray:
    width = descent.shape[1]
    packed = np.zeros((len(descent), _columns(width)), _f32)
    if width == 1:
        flat, g, h = packed.ravel(), descent.ravel(), curvature.ravel()
        for i in range(len(g)):
            flat[4 * i], flat[4 * i + 1], flat[4 * i + 2] = g[i], h[i], g[i] * g[i]
            flat[4 * i + 3] = 1
        return packed
    for i in range(len(packed)):
        squares = _f32(0)
        for k in range(width):
            packed[i, k], packed[i, width + k] = descent[i, k], curvature[i, k]
            squares += descent[i, k] * descent[i, k]
        packed[i, 2 * width], packed[i, 2 * width + 1] = squares, 1
    return packed


@compiled
def sum_by_slot(
    bins: HostArray,
    derivatives: HostArray,
    grid: HostArray,
    shift: int | np.int64,
    space: Workspace,
) -> None:
    """Find the rows' slots in a grid, and add their derivatives to the workspace's sums."""
    loops.find_slots(bins, grid[: length(grid)], shift, space.slots)
    loops.add_by_slot(space.slots, derivatives, space.sums)


@compiled
def list_occupied(slots: int, space: Workspace) -> int:
    """List the slots that have a row, without a branch that could be mispredicted."""
    sums, occupied, rows, count = space.sums, space.occupied, 2 * space.changes.shape[1] + 1, 0
    for slot in range(slots):
        occupied[count] = slot
        count += sums[slot, rows] > 0
    return count


@compiled
def take_step(
    derivatives: HostArray,
    scores: HostArray,
    grid: HostArray,
    place: int,
    step: np.void,
    damping: Damping,
    space: Workspace,
) -> None:
    """Move the rows by the step of the grid that was summed last, and write out its sums.

    `space.changes` starts with the coefficients that the step replaces.
    """
    sums, changes, slots, occupied, keys, values, written = space
    width, penalty, at = scores.shape[1], _f32(step["penalty"] / damping.shards), written[0]
    ordered = monotone.pairs(grid, step["slots"], damping.signs)
    weights = np.zeros(step["slots"] * (len(ordered) > 0), _f32)
    for slot in range(len(weights)):
        weights[slot] = sums[slot, width] + penalty
    for slot in occupied[: list_occupied(step["slots"], space)]:
        kept = sums[slot, 2 * width + 1] * damping.shards >= FEWEST_ROWS
        for k in range(width):
            sums[slot, k] += sums[slot, width + k] * changes[slot, k]
            newton = sums[slot, k] / (sums[slot, width + k] + penalty)
            new = damping.rate * min(damping.limit, max(-damping.limit, newton)) * _f32(kept)
            changes[slot, k] = new - changes[slot, k]
        keys[at] = place * MOST_SLOTS + slot
        for k in range(sums.shape[1]):
            values[at, k], sums[slot, k] = sums[slot, k], 0
        at += kept
    monotone.put_in_order(changes, weights, ordered)
    written[0], by_slot = at, changes.ravel()
    if width == 1:
        flat, own = derivatives.ravel(), scores.ravel()
        for i in range(len(slots)):
            change = by_slot[slots[i]]
            descent = flat[4 * i] - flat[4 * i + 1] * change
            flat[4 * i], flat[4 * i + 2], own[i] = descent, descent * descent, own[i] + change
    for i in range(len(slots) * (width > 1)):
        squares, slot = _f32(0), slots[i]
        for k in range(width):
            scores[i, k] += changes[slot, k]
            derivatives[i, k] -= derivatives[i, width + k] * changes[slot, k]
            squares += derivatives[i, k] * derivatives[i, k]
        derivatives[i, 2 * width] = squares
    for i in range(step["slots"] * width):
        by_slot[i] = 0


@compiled
def _sweep(
    bins: HostArray,
    derivatives: HostArray,
    scores: HostArray,
    grids: HostArray,
    steps: HostArray,
    first: int,
    last: int,
    keys: HostArray,
    before: HostArray,
    damping: Damping,
    space: Workspace,
) -> None:
    cell = 0
    for place in range(first, last):
        while cell < len(keys) and keys[cell] < (place + 1) * MOST_SLOTS:
            for k in range(before.shape[1] * (keys[cell] >= place * MOST_SLOTS)):
                space.changes[keys[cell] % MOST_SLOTS, k] = before[cell, k]
            cell += 1
        sum_by_slot(bins, derivatives, grids[place], steps[place]["shift"], space)
        take_step(derivatives, scores, grids[place], place, steps[place], damping, space)


@compiled
def _coefficients(
    keys: HostArray,
    sums: HostArray,
    steps: HostArray,
    width: int,
    rate: np.float32,
    limit: np.float32,
    least: np.float32,
) -> tuple[HostArray, HostArray]:
    squares = curvature = 0.0
    for cell in range(len(keys)):
        squares += sums[cell, 2 * width]
        for k in range(width):
            curvature += sums[cell, width + k]
    kept, beta, count = np.empty_like(keys), np.empty((len(keys), width), _f32), 0
    for cell in range(len(keys)):
        gain, penalty = _f32(0), steps[keys[cell] // MOST_SLOTS]["penalty"]
        for k in range(width):
            newton = sums[cell, k] / (sums[cell, width + k] + penalty)
            beta[count, k] = rate * min(limit, max(-limit, newton))
            gain += newton * sums[cell, k]
        kept[count] = keys[cell]
        count += (sums[cell, 2 * width + 1] >= FEWEST_ROWS) & (gain * curvature > least * squares)
    return kept[:count].copy(), beta[:count].copy()


@compiled
def _merged(
    left_keys: HostArray, left: HostArray, right_keys: HostArray, right: HostArray
) -> tuple[HostArray, HostArray]:
    keys = np.empty(len(left) + len(right), np.int32)
    values, i, j, count = np.zeros((len(keys), left.shape[1]), _f32), 0, 0, 0
    while i < len(left) or j < len(right):
        a = left_keys[i] if i < len(left) else 2**31
        b = right_keys[j] if j < len(right) else 2**31
        keys[count] = min(a, b)
        for k in range(left.shape[1] * (a <= b)):
            values[count, k] = left[i, k]
        for k in range(left.shape[1] * (b <= a)):
            values[count, k] += right[j, k]
        i, j, count = i + (a <= b), j + (b <= a), count + 1
    return keys[:count], values[:count]
