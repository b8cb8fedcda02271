"""Estimate a job's work from its sizes alone, to tell whether it is worth a cluster.

The unit is that of `terms/dense/algebra/costs.py`: an operation at the rate of a large float32 matrix product.
The estimates are rough, and change no result. Each kind of plan makes its own from these figures.
"""

from pipeline.terms.dense.algebra.costs import Shape
from pipeline.data.table import Table
from pipeline.terms.dense.term import Dense
from pipeline.terms.grids.term import DenseShare, Gridded
from pipeline.model.predictor import Predictor
from pipeline.model.routed import Routed

SECOND = 1e11  # of one core


def of_grids(looks: float, outputs: int) -> float:
    """Count the work of finding a row's cell in a grid, and using it, so many times."""
    return looks * (300 + 10 * outputs)


def of_replaying(rows: int, features: int, neurons: int, outputs: int) -> float:
    return rows * (1e5 + neurons * (2 * features + 100 * outputs))


def of_predicting(predictor: Predictor, table: Table) -> float:
    """Count the work of one prediction for each of a table's rows."""
    shape = Shape(table.rows, predictor.row_cells, len(predictor.outputs), 0)
    work = shape.reading(table.rows)
    model, [first, *_] = predictor.model, predictor.model.terms
    for term in (first.usual if isinstance(first, Routed) else model).terms:
        if isinstance(dense := term.dense if isinstance(term, DenseShare) else term, Dense):
            layer = Shape(table.rows, shape.features, shape.outputs, len(dense.network.beta))
            work += 2 * layer.multiplying(table.rows, shape.outputs)  # in float64
        elif isinstance(term, Gridded):
            work += of_grids(table.rows * term.cells.grids, shape.outputs)
    return work
