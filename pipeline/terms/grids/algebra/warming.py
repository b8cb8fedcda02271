"""Use each of the grids' loops once, so that a fit's time is not that of the compiler."""

import numpy as np

from pipeline.numerics.arrays import library
from pipeline.objectives.squared import Squared
from pipeline.terms.grids.algebra import loops, screening, steps
from pipeline.terms.grids.algebra.proposals import MOST_CUTS


def warm_up(gpu: bool) -> None:
    objective, ones = Squared(1), np.ones((2, 1), np.float32)
    rows = steps.BinnedRows(np.ones((1, 2), np.uint16), ones, ones.ravel(), 0 * ones)
    search = screening.Search(np.array([[3, 1, 0, 1]]), 2, 2, 2, 0.5)
    for placed in (rows.on(xp) for xp in {np, library(gpu)}):
        plan, sums = screening.screen(placed, objective, search, np.zeros((0, MOST_CUTS, 5)), 1, 0)
        beta = plan.coefficients(sums + sums, objective, 0)
        steps.swept(placed, objective, plan, beta, 1)
        plan.outputs(placed.bins, beta)
        (cells := plan.cells(beta.keys)).sums(placed.bins, placed.y)
    loops.slot_counts(rows.bins, cells.arrays(), cells.size, 0, 1)
    loops.count_below(np.zeros(1), np.zeros(2))
