"""Estimate a job's work from its sizes alone, to tell whether it is worth a cluster.

The unit is that of `batch/costs.py`: an operation at the rate of a large float32 matrix product.
The estimates are rough, and change no result.
"""

import math

from pipeline.batch.costs import Shape
from pipeline.data.blocks import Blocks
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.fitting import search, threads
from pipeline.fitting.gridding.sizes import Sizes
from pipeline.model.dense import Dense
from pipeline.model.gridded import DenseShare, Gridded
from pipeline.model.predictor import Predictor
from pipeline.replaying.replay_result import Setup
from pipeline.settings import Fit
from pipeline.system import machine

_SECOND = 1e11  # of one core
# For one row: finding its cell in a grid; a neuron of a replay, for each output; the rest of a
# replay; and a learner written in Python.
_GRID, _ONLINE_NEURON, _REPLAYED, _PYTHON = 300, 100, 1e5, 1e8
_GRID_PASSES = 20


def of_fit(step: Fit, raw: Blocks) -> float:
    if step.time_budget:
        return step.time_budget * _SECOND * machine.cores()
    if step.neurons >= threads.LARGE:  # its decomposition sets a whole process's BLAS threads
        return math.inf
    features, rows = len(raw.features), raw.split.train_rows
    shape = Shape(rows, features, raw.problem.outputs, step.neurons + step.linear * features)
    loo_rows = rows if step.loo_rows == "all" else int(step.loo_rows)
    work = shape.serial() + shape.exact(loo_rows) + shape.multiplying(raw.split.test_rows, 10)
    work += search.least_cost(shape) * step.searches
    if sizes := Sizes.of(step, raw):
        for effort in sizes.efforts:
            looks = effort.candidates * sizes.pilot_rows + _GRID_PASSES * rows
            work += effort.steps * looks * (_GRID + 10 * shape.outputs)
    return work


def of_replay(setup: Setup, problem: Problem) -> float:
    step, features = setup.step, len(setup.features)
    neuron = 2 * features + _ONLINE_NEURON * problem.outputs
    row = _REPLAYED + (step.budget + features) * neuron if step.is_ours else _PYTHON
    return (problem.rows - setup.first_row) * row


def of_predicting(predictor: Predictor, table: Table) -> float:
    """Count the work of one prediction for each of a table's rows."""
    shape = Shape(table.rows, predictor.row_cells, len(predictor.outputs), 0)
    work = shape.reading(table.rows)
    for term in predictor.model.terms:
        if isinstance(dense := term.dense if isinstance(term, DenseShare) else term, Dense):
            layer = Shape(table.rows, shape.features, shape.outputs, len(dense.network.beta))
            work += 2 * layer.multiplying(table.rows, shape.outputs)  # in float64
        elif isinstance(term, Gridded):
            work += table.rows * term.cells.grids * (_GRID + 10 * shape.outputs)
    return work
