"""Naive versions of the grids' arithmetic, in Python's unbounded integers and in float64."""

from typing import NamedTuple

import numpy as np

from pipeline.terms.grids.algebra import proposals, screening
from pipeline.terms.grids.algebra.bins import CategoryBins, NumberBins
from pipeline.terms.grids.algebra.grid import MOST_SLOTS
from pipeline.terms.grids.algebra.steps import STEP, Plan


class Grid(NamedTuple):
    cuts: np.ndarray
    shift: int
    size: int


def plan_of(grids, penalty=0, rate=1):
    cuts = [np.pad(g.cuts, [(0, proposals.MOST_CUTS - len(g.cuts)), (0, 0)]) for g in grids]
    steps = np.array([(grid.shift, grid.size, penalty, 0) for grid in grids], STEP)
    return Plan(np.array(cuts, np.uint32), steps, rate, np.zeros(16, int))


def cells_of(grids, kept):
    keys = [place * MOST_SLOTS + np.asarray(own, int) for place, own in enumerate(kept)]
    return plan_of(grids).cells(np.concatenate(keys))


def numbered(cuts, inputs, most_slots, seed=0):
    state, bits = np.array([seed], np.uint64), most_slots.bit_length() - 1
    shift, size = proposals.number(cuts, bits, screening.described(inputs, {}), state)
    return Grid(cuts[: proposals.length(cuts)].copy(), shift, size)


def slots(grid, bins):
    def slot(row):
        total = 0
        for which, slope, offset, parts, stride in grid.cuts.tolist():
            part = (slope * row[which] + offset) % 2**32 * parts // 2**32
            total += stride * (part if row[which] else parts)
        return total % 2**32 >> grid.shift

    return np.array([slot(row) for row in bins.T.tolist()], int)


def number(count, gaps=False):
    return NumberBins(0, 0, np.arange(count - 1.0), 0 if gaps else 1)


def category(count):
    return CategoryBins(0, np.arange(float(count)), np.ones(count) / count)


def random_bins(inputs, rows, rng):
    """Draw bins as inputs × rows. The first two rows have each input's lowest and highest."""
    bins = np.array([rng.integers(not each.has_gaps, each.count + 1, rows) for each in inputs])
    bins[:, :2] = np.array([[not each.has_gaps, each.count] for each in inputs])[:, :rows]
    return bins.astype(np.uint32 if max(each.count for each in inputs) >= 2**16 else np.uint16)


def random_grids(inputs, count, most_slots, seed):
    grids, state = np.zeros((count, proposals.MOST_CUTS, 5), np.uint32), np.array([seed], np.uint64)
    for place, grid in enumerate(grids):
        given = screening.described(inputs, {}), np.arange(len(inputs)), grids[:place], state
        proposals.draw(grid, 5000, proposals.Proposer(*given))
        proposals.change(grid, proposals.Proposer(*given))
    return [numbered(grid, inputs, most_slots, seed) for grid in grids]


def random_cells(grids, bins, rng):
    """Keep about two thirds of the occupied slots. Gives the cells, and their 0/1 matrix."""
    found = [slots(grid, bins) for grid in grids]
    kept = [each[rng.random(len(each)) < 0.7] for each in map(np.unique, found)]
    matrix = np.hstack([own[:, None] == some for own, some in zip(found, kept, strict=True)])
    return cells_of(grids, kept), matrix.astype(float)
