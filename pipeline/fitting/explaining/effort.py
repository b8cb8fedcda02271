"""Decide how many rows an explanation may predict. Sizes decide, so that a run can be repeated."""

import numpy as np

from pipeline.data.unseen import MOST_COMBINATIONS
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray
from pipeline.terms.learner import FitContext
from pipeline.terms.term import SECOND

_VALUE = 1000  # operations, to prepare an input or an output
_SHARE_OF_FIT = 0.05
# Any fit may spend the first, which is a few tenths of a second. One out of time has the second.
FREE, _LEAST = 2e10, 1e9
_SHARE_OF_TIME_LEFT = 0.25


def predictions(
    fit: FitContext, model: Model, rows: HostArray, training_work: float, free: float = FREE
) -> int:
    """Count the rows like these that may be predicted, after so many operations of training."""
    row = model.row_work + _VALUE * (rows.shape[1] + model.objective.outputs)
    in_time = max(_LEAST, fit.seconds(_SHARE_OF_TIME_LEFT) * SECOND)
    copies = np.ones(len(rows))  # a row with new categories is predicted for each known one
    for known in model.averaged:
        copies = (np.where(known.lacks(rows), len(known.codes), 1) * copies).clip(
            1, MOST_COMBINATIONS
        )
    return int(min(max(free, _SHARE_OF_FIT * training_work), in_time) / (row * copies.mean()))
