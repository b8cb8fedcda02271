"""Find how a finished model's cells would change to fit further rows."""

from dataclasses import replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.objectives.objective import Objective
from pipeline.terms.grids.algebra import steps
from pipeline.terms.grids.algebra.grid import MOST_SLOTS, Cells
from pipeline.terms.grids.algebra.proposals import MOST_CUTS
from pipeline.terms.grids.algebra.steps import BinnedRows, CellTable, Plan

# The sum of all the steps' rates, the most for one, and their penalty in rows.
_REACH, _MOST_RATE, _PENALTY = 15, 0.3, 8


def changes(cells: Cells, rows: BinnedRows, objective: Objective) -> HostArray:
    """Take a step in each grid, and give its part for each cell, as cells × scores."""
    grids, taken = (
        np.zeros((cells.grids, MOST_CUTS, 5), np.uint32),
        np.zeros(cells.grids, steps.STEP),
    )
    grids[np.arange(MOST_CUTS) < np.diff(cells.first_cut)[:, None]] = cells.cuts
    curvature = objective.slopes(rows.y, rows.scores, rows.weight).curvature.mean(axis=0).max()
    taken["shift"], taken["slots"] = cells.shifts, cells.size
    taken["penalty"] = _PENALTY * max(curvature, 1e-6)
    plan = Plan(grids, taken, min(_REACH / cells.grids, _MOST_RATE), np.zeros(len(rows.bins), int))
    # Each row comes as two halves. Alone in a cell it may count, as no cell is made for it.
    halves = BinnedRows.joined([replace(rows, weight=rows.weight / 2)] * 2)
    sums = steps.swept(halves, objective, plan, CellTable.empty(objective.width), 1)
    keys = np.arange(cells.grids).repeat(np.diff(cells.first_cell)) * MOST_SLOTS + cells.slots
    own = CellTable(keys.astype(np.int32), np.zeros((len(keys), objective.width), np.float32))
    every = own + plan.coefficients(sums, objective, 0)
    return np.asarray(every.values[every.keys.searchsorted(own.keys)])
