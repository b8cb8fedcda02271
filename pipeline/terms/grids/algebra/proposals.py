"""Propose random grids: fresh ones, and changed copies of those that did well.

A grid is an array of `MOST_CUTS` cuts, which ends early at a cut of 0 parts. `inputs` has a row for
each input: its number of bins, whether those are in order, whether it has gaps, and the sign of a
monotone effect. `state` is the one word of a SplitMix generator, as Numba's own
belongs to a thread.
"""

import math
from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids.algebra.grid import CIRCLE, INPUT, OFFSET, PARTS, SLOPE, STRIDE
from pipeline.terms.grids.algebra.loops import compiled

MOST_CUTS = 12
BINS, ORDERED, GAPS, SIGN = range(4)
RECENT_WINNERS = 60
_MOST_FRESH_CUTS, _FEWEST_CELLS = 7, 8
# How often an input is drawn as the recent winners used it.
_AS_BEFORE = 0.7
# How often a number gets one cut however many parts it was dealt.
_SINGLE = 0.25
# How often categories are cut by how common they are, and otherwise how often they stay whole.
_BY_COUNT, _WHOLE = 0.3, 0.6
_MOST_SIGNED_SLOTS = 256  # putting more in order would take longer than the rows do
_u64 = np.uint64


class Proposer(NamedTuple):
    """This holds what grids are drawn from."""

    inputs: HostArray
    pool: HostArray  # of inputs, in which the promising ones may stand several times
    winners: HostArray  # the latest grids that were chosen
    state: HostArray


@compiled
def uniform(state: HostArray) -> float:
    state[0] += _u64(0x9E3779B97F4A7C15)
    z = (state[0] ^ (state[0] >> _u64(30))) * _u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> _u64(27))) * _u64(0x94D049BB133111EB)
    return float((z ^ (z >> _u64(31))) >> _u64(11)) / 2.0**53


@compiled
def _below(state: HostArray, count: int) -> int:
    return int(uniform(state) * count)


@compiled
def length(grid: HostArray) -> int:
    """Count a grid's cuts."""
    count = 0
    while count < len(grid) and grid[count, PARTS]:
        count += 1
    return count


@compiled
def copy(grid: HostArray, into: HostArray) -> None:
    """Copy a grid. Numba takes seconds to compile an assignment of slices."""
    for place in range(len(grid)):
        for field in range(grid.shape[1]):
            into[place, field] = grid[place, field]


@compiled
def cut_before(cut: HostArray, bins: int, first: int) -> None:
    """Make a cut into two parts, of which the upper starts at the bin `first`."""
    slope = CIRCLE // 2 // bins
    cut[SLOPE], cut[OFFSET], cut[PARTS] = slope, (CIRCLE // 2 - slope * first) % CIRCLE, 2


@compiled
def cut_evenly(cut: HostArray, bins: int, parts: int) -> None:
    """Cut the bins into equal runs. With as many parts as bins, each has its own."""
    # Each bin lies half a slope inside its part, so rounding the slope moves none across.
    slope = min(round(CIRCLE / bins), CIRCLE - 1)
    cut[SLOPE], cut[OFFSET], cut[PARTS] = slope, -(slope // 2) % CIRCLE, min(parts, bins)


@compiled
def _cut(cut: HostArray, parts: float, inputs: HostArray, state: HostArray) -> None:
    """Cut the cut's input anew, into about so many parts."""
    bins, parts = inputs[cut[INPUT], BINS], 2.0 if inputs[cut[INPUT], SIGN] else parts
    if not inputs[cut[INPUT], ORDERED] and uniform(state) > _BY_COUNT:
        if 2 * parts < bins and uniform(state) > _WHOLE:
            cut[SLOPE], cut[OFFSET] = int(uniform(state) * CIRCLE) | 1, int(uniform(state) * CIRCLE)
            cut[PARTS] = max(2, round(parts))
            return
        parts = bins
    if parts >= bins or bins <= 2:
        cut_evenly(cut, bins, bins)
    elif parts < 2.5 or uniform(state) < _SINGLE:
        cut_before(cut, bins, 2 + _below(state, bins - 1))
    else:
        reach = math.ceil(parts) + 1  # the random offset needs one part more
        slope = int(CIRCLE / reach * parts / bins)
        cut[SLOPE], cut[PARTS] = slope, reach
        cut[OFFSET] = (_below(state, CIRCLE // reach) - slope) % CIRCLE


@compiled
def _add_cut(grid: HostArray, parts: float, twice: np.bool_, source: Proposer) -> None:
    """Cut one more input. A number may be cut `twice`, which makes an interval."""
    inputs, pool, winners, state = source
    place = length(grid)
    for _ in range(20):
        if len(winners) and uniform(state) < _AS_BEFORE:
            winner = winners[_below(state, len(winners))]
            grid[place, INPUT] = winner[_below(state, length(winner)), INPUT]
        else:
            grid[place, INPUT] = pool[_below(state, len(pool))]
        taken = False
        for other in range(place):
            taken |= grid[other, INPUT] == grid[place, INPUT]
        if not taken or (twice and inputs[grid[place, INPUT], ORDERED]):
            break
    _cut(grid[place], parts, inputs, state)


@compiled
def add_threshold(grid: HostArray, source: Proposer) -> None:
    _add_cut(grid, 2.0, np.bool_(True), source)


@compiled
def change(grid: HostArray, source: Proposer) -> None:
    """Drop a cut, add one, or make one anew."""
    state, count = source.state, length(grid)
    lot, cut = uniform(state), grid[_below(state, count)]
    if lot < 0.25 and count > 1:
        for field in range(len(cut)):
            cut[field] = grid[count - 1, field]
        grid[count - 1, PARTS] = 0
    elif lot < 0.55 and count < len(grid):
        _add_cut(grid, 2 ** (0.5 + 2 * uniform(state)), np.bool_(True), source)
    else:
        _cut(cut, cut[PARTS] * 2 ** (2.5 * uniform(state) - 1.5), source.inputs, state)


@compiled
def draw(grid: HostArray, rows: int, source: Proposer) -> None:
    """Cut a recent winner's inputs anew, or share a log-uniform number of cells among a few."""
    inputs, _, winners, state = source
    if len(winners) and uniform(state) < 0.5:
        copy(winners[-1 - _below(state, (len(winners) + 1) // 2)], grid)
        for place in range(length(grid)):
            parts, bins = grid[place, PARTS], inputs[grid[place, INPUT], BINS]
            _cut(grid[place], float(parts - (parts < bins)), inputs, state)
        if uniform(state) < 0.5:
            change(grid, source)
        return
    for place in range(len(grid)):
        grid[place, PARTS] = 0
    cells = math.log(_FEWEST_CELLS) + uniform(state) * math.log(max(rows / 2 / _FEWEST_CELLS, 1))
    for later in range(int(uniform(state) * _MOST_FRESH_CUTS), -1, -1):
        share = cells * (1 - uniform(state) ** (1 / later)) if later else cells
        _add_cut(grid, math.exp(share), np.bool_(False), source)
        cells -= share


@compiled
def number(grid: HostArray, bits: int, inputs: HostArray, state: HostArray) -> tuple[int, int]:
    """Give the cuts their strides, for at most 2^bits slots. Return the shift and the slots.

    A grid with too many is hashed or, if it has a monotone input, loses its last cuts.
    """
    slots, signed = 1.0, False
    for place in range(length(grid)):
        own = inputs[grid[place, INPUT]]
        more, signed = slots * (grid[place, PARTS] + own[GAPS]), signed or own[SIGN] != 0
        if signed and more > min(1 << bits, _MOST_SIGNED_SLOTS):
            for later in range(place, len(grid)):
                grid[later, PARTS] = 0
            break
        grid[place, STRIDE], slots = int(min(slots, 2.0**bits)), more
    if slots <= 1 << bits:
        return 0, int(slots)
    for place in range(length(grid)):
        grid[place, STRIDE] = int(uniform(state) * CIRCLE) | 1
    return 32 - bits, 1 << bits
