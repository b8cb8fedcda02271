"""Decide how many rows an explanation may predict. Sizes decide, so that a run can be repeated."""

from collections.abc import Sequence

import numpy as np

from pipeline.data.unseen import KnownCategories
from pipeline.terms.dense.choices import Choices
from pipeline.terms.grids.term import Blend
from pipeline.numerics.arrays import HostArray

# In operations at the rate of a matrix product: a neuron's activation, the preparation of an input
# or an output, and finding a row's cell in one grid.
_NEURON, _VALUE, _GRID = 40, 1000, 300
_SHARE_OF_FIT = 0.05
_GRID_PASSES = 40  # screening and solving cost about as much as predicting every row so many times
# Any fit may spend the first, which is a few tenths of a second. One out of time has the second.
_FREE, _LEAST = 2e10, 1e9
_SHARE_OF_TIME_LEFT = 0.25
_MOST_COPIES = 256  # of a row with new categories


def predictions(choices: Choices, width: int, blend: Blend | None, copies: float) -> int:
    """Count the rows that may be predicted, by a dense layer of this width and these grids."""
    shape, columns = choices.shape, len(choices.blocks.raw.columns)
    grids = blend.gridded.cells.grids * (_GRID + 10 * shape.outputs) if blend else 0
    dense = width * (2 * (shape.features + shape.outputs) + _NEURON) + _VALUE * shape.features
    used = blend is None or bool(blend.dense_share.any())
    row = dense * used + grids + _VALUE * (columns + shape.outputs)
    work = max(_FREE, _SHARE_OF_FIT * (shape.cheapest(0) + _GRID_PASSES * shape.rows * grids))
    if choices.budget:
        work = min(work, max(_LEAST, _SHARE_OF_TIME_LEFT * choices.budget.operations()))
    return int(work / (row * copies))


def copies(rows: HostArray, categories: Sequence[KnownCategories]) -> float:
    """Count the predictions that a row takes on average, as new categories are averaged over."""
    counts = np.ones(len(rows))
    for known in categories:
        counts = np.minimum(np.where(known.lacks(rows), len(known.codes), 1) * counts, _MOST_COPIES)
    return float(counts.mean())
