"""Keep a grid's cells in order along the inputs that must only raise, or only lower, the scores.

`signs` has 1, -1 or 0 for each input. An input with a sign is only ever cut in two, in a grid that
is not hashed. So a constraint is one on pairs of cells, and any sum of such grids keeps it.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.grids.algebra.grid import INPUT, PARTS, STRIDE
from pipeline.terms.grids.algebra.loops import compiled
from pipeline.terms.grids.algebra.proposals import length

_MOST_TURNS, _SETTLED = 200, 1e-4


@compiled
def pairs(grid: HostArray, slots: int, signs: HostArray) -> HostArray:
    """List the pairs of slots whose first may not exceed the second, one cut after another."""
    cuts, signed = length(grid), 0
    for place in range(cuts):
        signed += signs[grid[place, INPUT]] != 0
    found, count = np.empty((signed * slots // 2, 2), np.int64), 0
    for place in range(cuts):
        sign, stride = signs[grid[place, INPUT]], np.int64(grid[place, STRIDE])
        span = np.int64(grid[place + 1, STRIDE]) if place + 1 < cuts else slots
        for slot in range(slots if sign and grid[place, PARTS] == 2 else 0):
            if slot % span < stride:
                found[count, int(sign < 0)], found[count, int(sign > 0)] = slot, slot + stride
                count += 1
    return found[:count]


@compiled
def merge_violations(sums: HostArray, width: int, ordered: HostArray, penalty: float) -> None:
    """Join two cells whose steps would be out of order, so that a grid is scored as it may act."""
    for pair in range(len(ordered)):
        low, high, excess = sums[ordered[pair, 0]], sums[ordered[pair, 1]], 0.0
        for k in range(width):
            excess += low[k] / (low[width + k] + penalty) - high[k] / (high[width + k] + penalty)
        for k in range(len(low) * (excess > 0)):
            low[k], high[k] = low[k] + high[k], 0


@compiled
def put_in_order(values: HostArray, weights: HostArray, ordered: HostArray) -> None:
    """Move the values to the nearest that are in order, by Hildreth's method. Weights are above 0.

    A last pass raises the second of each pair that is still out of order, by rounding or for want
    of turns. That keeps the order of the cuts before.
    """
    for k in range(values.shape[1] * (len(ordered) > 0)):
        pulls = np.zeros(len(ordered))  # how far each pair has drawn its two values together
        for _ in range(_MOST_TURNS):
            most = 0.0
            for pair in range(len(ordered)):
                low, high = ordered[pair, 0], ordered[pair, 1]
                give = 1 / weights[low] + 1 / weights[high]
                pull = max(-pulls[pair], (values[low, k] - values[high, k]) / give)
                values[low, k] -= pull / weights[low]
                values[high, k] += pull / weights[high]
                pulls[pair], most = pulls[pair] + pull, max(most, abs(pull * give))
            if most < _SETTLED:
                break
        for pair in range(len(ordered)):
            low, high = ordered[pair, 0], ordered[pair, 1]
            values[high, k] = max(values[low, k], values[high, k])
