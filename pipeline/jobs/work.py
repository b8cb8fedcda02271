"""Estimate a job's work from its sizes alone, to tell whether it is worth a cluster.

The unit is an operation at the rate of a large float32 matrix product.
The estimates are rough, and change no result. Each kind of plan makes its own from these figures.
"""

from pipeline.data.table import Table
from pipeline.model.predictor import Predictor
from pipeline.terms.dense.algebra.costs import Shape


def of_replaying(rows: int, features: int, neurons: int, outputs: int) -> float:
    return rows * (1e5 + neurons * (2 * features + 100 * outputs))


def of_predicting(predictor: Predictor, table: Table) -> float:
    """Count the work of one prediction for each of a table's rows."""
    shape = Shape(table.rows, predictor.row_cells, len(predictor.outputs), 0)
    return shape.reading(table.rows) + 2 * table.rows * predictor.model.row_work  # in float64
