"""Naive versions of the grids' arithmetic, in Python's unbounded integers and in float64."""

import numpy as np

from pipeline.terms.grids.algebra.bins import CategoryBins, NumberBins
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.grids.algebra.proposals import Proposals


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
    proposals = Proposals(inputs, 5000, most_slots, seed)
    return [proposals.grid(proposals.changed(proposals.fresh())) for _ in range(count)]


def random_cells(grids, bins, rng):
    """Keep about two thirds of the occupied slots. Gives the cells, and their 0/1 matrix."""
    found = [slots(grid, bins) for grid in grids]
    kept = [each[rng.random(len(each)) < 0.7] for each in map(np.unique, found)]
    matrix = np.hstack([own[:, None] == some for own, some in zip(found, kept, strict=True)])
    return Cells.of(grids, kept), matrix.astype(float)
