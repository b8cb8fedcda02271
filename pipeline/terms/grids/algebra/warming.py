"""Use each of the grids' loops once, so that a fit's time is not that of the compiler."""

import numpy as np

from pipeline.objectives.squared import Squared
from pipeline.terms.grids.algebra import launches, loops, screening, steps
from pipeline.terms.grids.algebra.proposals import MOST_CUTS


def warm_up(gpu: bool) -> None:
    objective, ones = Squared(1), np.ones((2, 1), np.float32)
    rows = steps.BinnedRows(np.ones((1, 2), np.uint16), ones, ones.ravel(), 0 * ones)
    search = screening.Search(np.array([[2, 1, 0, 1]]), 2, 2, 2, 0.5)
    plan, sums = screening.screen(rows, objective, search, np.zeros((0, MOST_CUTS, 5)), 1, 0)
    beta = plan.coefficients(sums + sums, objective, 0)
    steps.swept(rows, objective, plan, beta, 1)
    plan.outputs(rows.bins, beta)
    loops.count_below(np.zeros(1), np.zeros(2))
    if gpu:
        launches.warm_up()
