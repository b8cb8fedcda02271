"""A bench does all that a screening asks of the pilot's rows, on a CPU or on a GPU.

`climbing` is written once for both. It is compiled for a `Bench`, and is interpreted for a
`DeviceBench`. Grids and their steps are laid out as in a `steps.Plan`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numba.extending import overload

from pipeline.numerics.arrays import Array, HostArray
from pipeline.numerics.simd import prefer_wide_vectors
from pipeline.terms.grids.algebra import loops, monotone, steps
from pipeline.terms.grids.algebra.damping import Damping
from pipeline.terms.grids.algebra.device_rows import DeviceRows
from pipeline.terms.grids.algebra.grid import CIRCLE, INPUT, OFFSET, SLOPE, STRIDE
from pipeline.terms.grids.algebra.loops import compiled
from pipeline.terms.grids.algebra.steps import CellTable, Workspace

# A score must beat an earlier one by this factor. Between two that differ only by rounding, such
# as those of one grid with and without an idle cut, each kind of processor would choose its own.
CLEARLY = 1.0001
_f32 = np.float32
_Function = TypeVar("_Function", bound=Callable[..., object])


class Bench(NamedTuple):
    """This holds what a candidate is tried on, for the compiled loops."""

    bins: HostArray
    derivatives: HostArray
    scores: HostArray
    damping: Damping
    penalties: HostArray  # for scoring, and for stepping
    space: Workspace
    spare: HostArray

    def emptied(self) -> CellTable:
        return self.space.emptied()


class DeviceBench:
    """This does on a GPU what the functions with its methods' names do for a `Bench`."""

    def __init__(
        self, bins: Array, derivatives: Array, scores: Array, damping: Damping, penalties: HostArray
    ) -> None:
        self.derivatives, self.penalties = derivatives, penalties
        self._rows = DeviceRows(bins, derivatives, scores, damping)

    def squares(self) -> float:
        return float(self.derivatives[:, -2].sum(dtype="float64"))

    def score(self, grids: HostArray, trials: HostArray) -> None:
        parts = self._rows.promises(grids, trials, self.penalties)
        _record(parts, self.penalties, len(self.derivatives), trials)

    def bin_gains(self, grids: HostArray, trials: HostArray, place: int, count: int) -> HostArray:
        return self._rows.bin_gains(grids, trials, place, count, self.penalties[1, 0])

    def take_step(self, grids: HostArray, chosen: HostArray, place: int) -> None:
        self._rows.take_step(grids, chosen, place)

    def emptied(self) -> CellTable:
        return CellTable(*self._rows.cell_sums())


def _on_either(function: _Function) -> _Function:
    """Compile a function of a `Bench`, and let it hand a `DeviceBench` to that one's method."""
    loop = compiled(function)

    def call(bench: Bench | DeviceBench, *arguments: Any) -> Any:
        if isinstance(bench, Bench):
            return loop(bench, *arguments)
        return getattr(bench, function.__name__)(*arguments)

    overload(call, strict=False)(lambda *_: lambda *arguments: loop(*arguments))
    return cast(_Function, call)


@_on_either
def squares(bench: Bench) -> float:
    """Sum the rows' squared gradients."""
    derivatives, column, total = bench.derivatives, 2 * bench.scores.shape[1], 0.0
    for i in range(len(derivatives)):
        total += derivatives[i, column]
    return total


@_on_either
def score(bench: Bench, grids: HostArray, trials: HostArray) -> None:
    """Give each numbered grid's trial its best penalty, and its gain for a row."""
    bins, derivatives, scores, damping, penalties, space, spare = bench
    parts = np.empty((len(grids), penalties.shape[1], 2), _f32)
    for i in range(len(grids)):
        steps.sum_by_slot(bins, derivatives, grids[i], trials[i]["shift"], space)
        ordered = monotone.pairs(grids[i], trials[i]["slots"], damping.signs)
        monotone.merge_violations(space.sums, scores.shape[1], ordered, penalties[1, 0])
        promise(trials[i]["slots"], penalties[0], space, spare, parts[i])
    _record(parts, penalties, len(derivatives), trials)


@compiled
def promise(
    slots: int, penalties: HostArray, space: Workspace, spare: HostArray, parts: HostArray
) -> None:
    """Find how far the grid that was summed last should lower the loss of other rows.

    A cell has gradient sums S, a curvature C and a sum of squared gradients Q. With
    a = Σ (S² - Q) / (C + λ) and b = Σ S² C / (C + λ)², the fall is a² / b. Taking off Q leaves
    each row out, which keeps fine grids honest. `parts` gets a and b for each λ, and the sums are
    left as zeros.
    """
    prefer_wide_vectors()
    sums, width, cells = space.sums, space.changes.shape[1], slots
    totals, curvatures, own = spare[0], spare[1], spare[2]
    if width == 1:
        for first in range(0, cells, loops.MOVED):
            loops.move_to_columns(sums, spare, first)
    else:
        cells, occupied = steps.list_occupied(slots, space), space.occupied
        for c in range(cells):
            slot, total, curvature = occupied[c], _f32(0), _f32(0)
            for k in range(width):
                total, curvature = total + sums[slot, k] ** 2, curvature + sums[slot, width + k]
            totals[c], curvatures[c], own[c] = np.sqrt(total), curvature, sums[slot, 2 * width]
            for k in range(sums.shape[1]):
                sums[slot, k] = 0
    for p in range(len(penalties)):
        a, b, penalty = _f32(0), _f32(0), penalties[p]
        for c in range(cells):
            shrink, square = _f32(1) / (curvatures[c] + penalty), totals[c] * totals[c]
            a += (square - own[c]) * shrink
            b += square * shrink * (curvatures[c] * shrink)
        parts[p, 0], parts[p, 1] = a, b


@compiled
def _record(parts: HostArray, penalties: HostArray, rows: int, trials: HostArray) -> None:
    for i in range(len(parts)):
        best, place = 0.0, 0
        for p in range(parts.shape[1]):
            a, b = np.float64(parts[i, p, 0]), parts[i, p, 1]
            if a > 0 and b > 0 and a * a > CLEARLY * best * b:
                best, place = a * a / b, p
        trials[i]["gain"], trials[i]["penalty"] = best / rows, penalties[1, place]


@_on_either
def bin_gains(
    bench: Bench, grids: HostArray, trials: HostArray, place: int, count: int
) -> HostArray:
    """Give what the rows of each of `count` bins would gain in the lower part of one cut.

    That is the cut at this place in the first grid. It has two parts, and the grid is not hashed.
    """
    bins, derivatives, scores, _, penalties, space, _ = bench
    steps.sum_by_slot(bins, derivatives, grids[0], trials[0]["shift"], space)
    sums, width, cut, penalty = space.sums, scores.shape[1], grids[0, place], penalties[1, 0]
    own, gains = bins[cut[INPUT]], np.zeros(count + 1)
    for i in range(len(derivatives)):
        if own[i]:
            angle = (np.int64(cut[SLOPE]) * own[i] + np.int64(cut[OFFSET])) % CIRCLE
            lower = np.int64(space.slots[i]) - angle // (CIRCLE // 2) * np.int64(cut[STRIDE])
            upper = lower + np.int64(cut[STRIDE])
            for k in range(width):
                a = sums[lower, k] / (sums[lower, width + k] + penalty)
                b = sums[upper, k] / (sums[upper, width + k] + penalty)
                gains[own[i]] += (a - b) * (
                    derivatives[i, k] - derivatives[i, width + k] * (a + b) / 2
                )
    flat = sums.ravel()
    for i in range(trials[0]["slots"] * sums.shape[1]):
        flat[i] = 0
    return gains


@_on_either
def take_step(bench: Bench, grids: HostArray, chosen: HostArray, place: int) -> None:
    """Move the rows by the step at this place."""
    bins, derivatives, scores, damping, _, space, _ = bench
    steps.sum_by_slot(bins, derivatives, grids[place], chosen[place]["shift"], space)
    steps.take_step(derivatives, scores, grids[place], place, chosen[place], damping, space)
