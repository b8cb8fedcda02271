"""Find each step's grid: the best of some fresh ones, and then of changes to the best so far.

Candidates are tried in batches: of one on a CPU, and of all the fresh ones or all the changes on a
GPU. The changes that follow a winner in its batch were made to the wrong grid, so they are drawn
again from the same random numbers. Thus the size of a batch changes no choice.
"""

from typing import NamedTuple, Self

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids.algebra import proposals, steps, trying
from pipeline.terms.grids.algebra.grid import INPUT, PARTS
from pipeline.terms.grids.algebra.loops import compiled, portable
from pipeline.terms.grids.algebra.proposals import BINS, ORDERED, RECENT_WINNERS, Proposer
from pipeline.terms.grids.algebra.trying import CLEARLY, Bench

# A grid that explains this share of the residual has its thresholds moved to their best bins.
_SHARP = 0.02
# A chain's first grid, and one that explains this share, gets one threshold after another. That
# ends after so many tries that took less than this share off what it leaves.
_EXACT, _PATIENCE, _PROGRESS = 0.9, 8, 0.05
_f32, _FIRST = np.float32, np.int64(0)


class Candidates(NamedTuple):
    """This has room for a batch of grids. A single one takes the first place."""

    grids: HostArray
    trials: HostArray  # a STEP for each
    states: HostArray  # of the random numbers, after each was drawn
    bits: int  # of a slot

    @classmethod
    def of(cls, count: int, bits: int) -> Self:
        grids = np.zeros((count, proposals.MOST_CUTS, 5), np.uint32)
        return cls(grids, np.zeros(count, steps.STEP), np.zeros(count, np.uint64), bits)


def choose(
    bench: Bench,
    batch: Candidates,
    source: Proposer,
    chosen: HostArray,
    start: int,
    candidates: int,
    curvature: float,
) -> None:
    """Choose and take the steps from `start` on. Their grids become the source's last winners."""
    inputs, pool, grids, state = source
    grid, rows, first = batch.grids[0], len(bench.derivatives), len(grids) - len(chosen)
    exact = True  # whether the last grid may be, and so is worth building on
    for place in range(start, len(chosen)):
        own, step = first + place, chosen[place]
        residual = trying.squares(bench) / (curvature * rows)
        source = Proposer(inputs, pool, grids[max(0, own - RECENT_WINNERS) : own], state)
        best, step["gain"] = grids[own], -1
        if own and exact:
            proposals.copy(grids[own - 1], grid)
            exact = _try(bench, batch, source, best, step, _f32(_EXACT * residual))
        failures = 0 if exact else _PATIENCE
        for _ in range(_PATIENCE * len(best)):
            if failures == _PATIENCE or best[-1, PARTS]:
                break
            last = proposals.length(best)
            proposals.copy(best, grid)
            proposals.add_threshold(grid, source)
            _sharpen_from(bench, batch, source, last)
            _sharpen_from(bench, batch, source, last * (failures % 2))
            least = step["gain"] + _PROGRESS * max(residual - step["gain"], 0) * (last > 0)
            failures = 0 if _try(bench, batch, source, best, step, _f32(least)) else failures + 1
        left, changes = candidates, candidates - candidates // 2
        while left:
            fresh = left > changes
            count = min(left - changes * fresh, len(batch.grids))
            _propose(batch, count, fresh, best, rows, source)
            trying.score(bench, batch.grids[:count], batch.trials[:count])
            left -= _judged(batch, count, fresh, best, step, state)
        if step["gain"] > _SHARP * residual:
            proposals.copy(best, grid)
            _sharpen_from(bench, batch, source, _FIRST)
            _try(bench, batch, source, best, step, step["gain"])
        trying.take_step(bench, grids[first:], chosen, place)


choose_compiled = compiled(choose)


@portable
def _try(
    bench: Bench,
    batch: Candidates,
    source: Proposer,
    best: HostArray,
    step: np.void,
    least: np.float32,
) -> bool:
    """Score the first grid, and make it the step's `best` if it gains more than `least`."""
    _number(batch, _FIRST, source)
    trying.score(bench, batch.grids[:1], batch.trials[:1])
    return _adopted(batch, _FIRST, best, step, least)


@portable
def _sharpen_from(bench: Bench, batch: Candidates, source: Proposer, first: int | np.int64) -> None:
    """Move each threshold of the first grid, from this cut on, to the bin where it fits best."""
    _number(batch, _FIRST, source)
    grid, is_hashed = batch.grids[0], batch.trials[0]["shift"] > 0
    for place in range(first, proposals.length(grid) * (not is_hashed)):
        cut, own = grid[place], source.inputs[grid[place, INPUT]]
        if cut[PARTS] == 2 < own[BINS] and own[ORDERED]:
            gains = trying.bin_gains(bench, batch.grids[:1], batch.trials[:1], place, own[BINS])
            sharpen(cut, gains)


@compiled
def sharpen(cut: HostArray, gains: HostArray) -> None:
    """Make the cut whose lower part has the most of these gains, which start with a gap's."""
    count, total, best = len(gains) - 1, 0.0, -np.inf
    for last in range(1, count):
        total += gains[last]
        if total > best:
            best = total
            proposals.cut_before(cut, count, last + 1)


@compiled
def _number(batch: Candidates, i: int | np.int64, source: Proposer) -> None:
    shift, slots = proposals.number(batch.grids[i], batch.bits, source.inputs, source.state)
    batch.trials[i]["shift"], batch.trials[i]["slots"] = shift, slots
    batch.states[i] = source.state[0]


@compiled
def _propose(
    batch: Candidates, count: int, fresh: bool, best: HostArray, rows: int, source: Proposer
) -> None:
    for i in range(count):
        if fresh:
            proposals.draw(batch.grids[i], rows, source)
        else:
            proposals.copy(best, batch.grids[i])
            proposals.change(batch.grids[i], source)
        _number(batch, i, source)


@compiled
def _judged(
    batch: Candidates, count: int, fresh: bool, best: HostArray, step: np.void, state: HostArray
) -> int:
    """Adopt each candidate that beats the best, and count those that have had their turn."""
    for i in range(count):
        if _adopted(batch, i, best, step, step["gain"]) and not fresh:
            state[0] = batch.states[i]
            return i + 1
    return count


@compiled
def _adopted(
    batch: Candidates, i: int | np.int64, best: HostArray, step: np.void, least: np.float32
) -> bool:
    trial = batch.trials[i]
    if trial["gain"] > CLEARLY * least:
        proposals.copy(batch.grids[i], best)
        step["gain"], step["penalty"] = trial["gain"], trial["penalty"]
        step["shift"], step["slots"] = trial["shift"], trial["slots"]
        return True
    return False
