"""Choose grids on a sample of rows: each step tries a few on the residual, and keeps the best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import HostArray, namespace, to_host
from pipeline.numerics.simd import prefer_wide_vectors
from pipeline.objectives.objective import Objective
from pipeline.terms.grids.algebra import loops, monotone, proposals, steps
from pipeline.terms.grids.algebra.bins import Binning, NumberBins, positions
from pipeline.terms.grids.algebra.grid import (
    CIRCLE,
    INPUT,
    MOST_SLOTS,
    OFFSET,
    PARTS,
    SLOPE,
    STRIDE,
)
from pipeline.terms.grids.algebra.loops import compiled
from pipeline.terms.grids.algebra.proposals import BINS, ORDERED, RECENT_WINNERS, Proposer
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable, Damping, Plan, Workspace

# The penalties that a grid's step may have, in rows.
_PENALTIES = np.array([2, 8, 32, 128, 512], np.float32)
# A row of a penalty counts for at least this times the noise, as one of two even classes does. Its
# own curvature is tiny if a class is rare, and cells would then follow single rows.
_LEAST_ROW = np.float32(0.25)
_TABLE_VALUES = 2**21
# Among more inputs than the first, so many are drawn as often as all the others together.
MANY_INPUTS, _FAVOURITES, _FIRST_PARTS = 32, 16, 8
# A grid that explains this share of the residual has its thresholds moved to their best bins.
_SHARP = 0.02
# A chain's first grid, and one that explains this share, gets one threshold after another. That
# ends after so many tries that took less than this share off what it leaves.
_EXACT, _PATIENCE, _PROGRESS = 0.9, 8, 0.05
_f32 = np.float32


@dataclass(frozen=True)
class Search:
    """This says how a screening looks for grids."""

    inputs: HostArray  # as `proposals` describes them
    pilot_rows: int
    table_rows: int  # that will take the steps, and that fine grids are meant for
    candidates: int  # in a step
    rate: float


class Bench(NamedTuple):
    """This holds what a candidate is tried on."""

    bins: HostArray
    derivatives: HostArray
    bits: int  # of a slot
    penalties: HostArray  # for scoring, and for stepping
    signs: HostArray
    space: Workspace
    spare: HostArray


def described(inputs: Sequence[Binning], signs: Mapping[int, int]) -> HostArray:
    """Describe the inputs for `proposals`. `signs` are those of the monotone columns."""
    return np.array(
        [
            (
                each.count,
                isinstance(each, NumberBins),
                each.has_gaps,
                signs.get(positions(each)[0], 0),
            )
            for each in inputs
        ]
    )


def screen(
    rows: BinnedRows,
    objective: Objective,
    search: Search,
    winners: HostArray,
    count: int,
    seed: int,
) -> tuple[Plan, CellTable]:
    """Choose so many grids after the `winners`, and give their cells' sums on the pilot."""
    rng, width, whole = np.random.default_rng(seed), objective.width, rows.derivatives(objective)
    means = to_host(whole.T @ namespace(whole).ones(len(whole), _f32)) / _f32(len(rows))
    curvatures = np.maximum(means[width : 2 * width], _f32(1e-20))
    least = _LEAST_ROW * means[2 * width] / curvatures.sum()
    pilot, first = _pilot(rows, whole, search.pilot_rows, rng), min(len(winners), RECENT_WINNERS)
    bits = min(most_slots(width).bit_length() - 1, max(search.table_rows, 8).bit_length() + 1)
    space, spare = Workspace.of(len(pilot), width, 2**bits), np.empty((3, 2**bits), _f32)
    grids = np.zeros((first + count, proposals.MOST_CUTS, 5), np.uint32)
    grids[:first], chosen, parts = winners[len(winners) - first :], np.zeros(count, steps.STEP), []
    # A candidate is scored by the sum of a cell's curvatures, and each score steps by its own.
    penalties = np.outer(np.maximum([curvatures.sum(), curvatures.max()], least), _PENALTIES)
    signs = search.inputs[:, proposals.SIGN].copy()
    damping = Damping(_f32(search.rate), steps.step_limit(objective), 1, signs)
    pool, state = np.arange(len(search.inputs)), rng.integers(2**63, size=1, dtype=np.uint64)
    for start in range(0, count, steps.STEPS_AT_ONCE):
        derivatives, stop = pilot.derivatives(objective), min(count, start + steps.STEPS_AT_ONCE)
        if not start and len(pool) > MANY_INPUTS:
            alone = _alone(pilot.bins, derivatives, search.inputs, penalties[0], space, spare)
            pool = np.r_[pool, np.resize(alone.argsort(kind="stable")[-_FAVOURITES:], len(pool))]
        source = Proposer(search.inputs, pool, grids[: first + stop], state)
        given = (
            source,
            chosen[:stop],
            start,
            search.candidates,
            bits,
            penalties,
            curvatures.sum(),
            damping,
        )
        _screen(pilot.bins, derivatives, pilot.scores, *given, space, spare)
        parts.append(space.emptied())
    return Plan(grids[first:], chosen, search.rate, signs), CellTable.joined(parts)


def most_slots(outputs: int) -> int:
    """With many outputs a grid has fewer slots, so that its table of sums stays small."""
    slots: int = min(MOST_SLOTS, 2 ** (_TABLE_VALUES // (2 * outputs + 2)).bit_length() // 2)
    return slots


def _pilot(
    rows: BinnedRows, derivatives: HostArray, size: int, rng: np.random.Generator
) -> BinnedRows:
    """Draw about so many rows, each with a chance that follows its error and its uncertainty.

    Their weights undo those chances, and keep the ratio of Σg² to Σh, so a penalty means the same.
    """
    if size >= len(rows):
        return replace(rows, scores=rows.scores.copy()).on_host()
    xp, width = namespace(rows.y), rows.scores.shape[1]
    squares = to_host(derivatives[:, 2 * width]).copy()
    curvature = to_host(derivatives[:, width : 2 * width] @ xp.ones(width, _f32))
    chances = np.sqrt(squares + curvature * (squares.sum() / (curvature.sum() or 1))) + _f32(1e-20)
    for _ in range(3):
        chances = np.minimum(1, chances * (size / chances.sum()))
    drawn = np.flatnonzero(rng.random(len(rows), _f32) < chances)
    pilot, weight = rows.taken(xp.asarray(drawn)).on_host(), 1 / chances[drawn]
    spread = (weight**2 * squares[drawn]).sum()
    return replace(pilot, weight=pilot.weight * weight * (squares.sum() / spread if spread else 1))


@compiled
def promise(
    slots: int, penalties: HostArray, space: Workspace, spare: HostArray
) -> tuple[float, int]:
    """Score the grid that was summed last, by how far it should lower the loss of other rows.

    A cell has gradient sums S, a curvature C and a sum of squared gradients Q. With
    a = Σ (S² - Q) / (C + λ) and b = Σ S² C / (C + λ)², the score is a² / b. Taking off Q leaves
    each row out, which keeps fine grids honest. Returns the best score, and the place of its λ. It
    leaves the sums as zeros.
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
    best, place = 0.0, 0
    for p in range(len(penalties)):
        a, b, penalty = _f32(0), _f32(0), penalties[p]
        for c in range(cells):
            shrink, square = _f32(1) / (curvatures[c] + penalty), totals[c] * totals[c]
            a += (square - own[c]) * shrink
            b += square * shrink * (curvatures[c] * shrink)
        if a > 0 and b > 0 and np.float64(a) ** 2 > best * b:
            best, place = np.float64(a) ** 2 / b, p
    return best, place


@compiled
def _alone(
    bins: HostArray,
    derivatives: HostArray,
    inputs: HostArray,
    penalties: HostArray,
    space: Workspace,
    spare: HostArray,
) -> HostArray:
    """Score each input by itself."""
    scores, grid = np.empty(len(inputs)), np.zeros((1, 5), np.uint32)
    for i in range(len(inputs)):
        grid[0, INPUT], grid[0, STRIDE], parts = i, 1, min(_FIRST_PARTS, len(space.sums) - 1)
        proposals.cut_evenly(grid[0], inputs[i, BINS], parts)
        steps.sum_by_slot(bins, derivatives, grid, np.int64(0), space)
        scores[i] = promise(parts + 1, penalties, space, spare)[0]
    return scores


@compiled
def sharpen(
    bins: HostArray,
    derivatives: HostArray,
    cut: HostArray,
    count: int,
    slots: int,
    penalty: float,
    space: Workspace,
) -> None:
    """Move a cut of two parts to the bin, of `count`, where its cells' values fit the rows best.

    Its grid was summed last, and is not hashed. It leaves the sums as zeros.
    """
    sums, width, own, gains = (
        space.sums,
        space.changes.shape[1],
        bins[cut[INPUT]],
        np.zeros(count + 1),
    )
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
    flat, total, best = sums.ravel(), 0.0, -np.inf
    for i in range(slots * sums.shape[1]):
        flat[i] = 0
    for last in range(1, count):
        total += gains[last]
        if total > best:
            best = total
            proposals.cut_before(cut, count, last + 1)


@compiled
def _sharpen_from(first: int | np.int64, grid: HostArray, bench: Bench, source: Proposer) -> None:
    """Sharpen each threshold of a grid from this cut on, unless the grid must be hashed."""
    shift, slots = proposals.number(grid, bench.bits, source.inputs, source.state)
    for place in range(first, proposals.length(grid) * (not shift)):
        cut, own = grid[place], source.inputs[grid[place, INPUT]]
        if cut[PARTS] == 2 < own[BINS] and own[ORDERED]:
            steps.sum_by_slot(bench.bins, bench.derivatives, grid, shift, bench.space)
            given = cut, own[BINS], slots, bench.penalties[1, 0], bench.space
            sharpen(bench.bins, bench.derivatives, *given)


@compiled
def _try(
    grid: HostArray,
    best: HostArray,
    step: np.void,
    least: np.float32,
    bench: Bench,
    source: Proposer,
) -> bool:
    """Score a grid, and make it the step's `best` if it gains more than `least` for a row."""
    shift, slots = proposals.number(grid, bench.bits, source.inputs, source.state)
    steps.sum_by_slot(bench.bins, bench.derivatives, grid, shift, bench.space)
    ordered, width = monotone.pairs(grid, slots, bench.signs), bench.space.changes.shape[1]
    monotone.merge_violations(bench.space.sums, width, ordered, bench.penalties[1, 0])
    score, place = promise(slots, bench.penalties[0], bench.space, bench.spare)
    gain = score / len(bench.derivatives)
    if gain > least:
        proposals.copy(grid, best)
        step["gain"], step["penalty"] = gain, bench.penalties[1, place]
        step["shift"], step["slots"] = shift, slots
    return bool(gain > least)


@compiled
def _screen(
    bins: HostArray,
    derivatives: HostArray,
    scores: HostArray,
    source: Proposer,
    chosen: HostArray,
    start: int,
    candidates: int,
    bits: int,
    penalties: HostArray,
    curvature: float,
    damping: Damping,
    space: Workspace,
    spare: HostArray,
) -> None:
    """Choose the steps from `start` on. Their grids go into the last of the source's winners."""
    inputs, pool, grids, state = source
    grid, rows, width = np.zeros_like(grids[0]), len(derivatives), scores.shape[1]
    bench = Bench(bins, derivatives, bits, penalties, damping.signs, space, spare)
    exact = True  # whether the last grid may be, and so is worth building on
    for place in range(start, len(chosen)):
        own, step, residual = len(grids) - len(chosen) + place, chosen[place], 0.0
        for i in range(rows):
            residual += derivatives[i, 2 * width]
        residual /= curvature * rows
        source = Proposer(inputs, pool, grids[max(0, own - RECENT_WINNERS) : own], state)
        best, step["gain"] = grids[own], -1
        if own and exact:
            proposals.copy(grids[own - 1], grid)
            exact = _try(grid, best, step, _f32(_EXACT * residual), bench, source)
        failures = 0 if exact else _PATIENCE
        for _ in range(_PATIENCE * len(best)):
            if failures == _PATIENCE or best[-1, PARTS]:
                break
            last = proposals.length(best)
            proposals.copy(best, grid)
            proposals.add_threshold(grid, source)
            _sharpen_from(last, grid, bench, source)
            _sharpen_from(last * (failures % 2), grid, bench, source)
            least = step["gain"] + _PROGRESS * max(residual - step["gain"], 0) * (last > 0)
            failures = 0 if _try(grid, best, step, _f32(least), bench, source) else failures + 1
        for tried in range(candidates):
            proposals.copy(best, grid)
            if tried < candidates // 2:
                proposals.draw(grid, rows, source)
            else:
                proposals.change(grid, source)
            _try(grid, best, step, step["gain"], bench, source)
        if step["gain"] > _SHARP * residual:
            proposals.copy(best, grid)
            _sharpen_from(np.int64(0), grid, bench, source)
            _try(grid, best, step, step["gain"], bench, source)
        steps.sum_by_slot(bins, derivatives, best, step["shift"], space)
        steps.take_step(derivatives, scores, best, place, step, damping, space)
