"""A cell's step is Newton's, held back by a penalty, a rate and a limit."""

from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import HostArray

FEWEST_ROWS = 2  # a cell of one row would store that row's bins and its error
# The penalties that a grid's step may have, in rows.
PENALTIES = np.array([2, 8, 32, 128, 512], np.float32)


class Damping(NamedTuple):
    """This says how much of a cell's Newton step is taken."""

    rate: np.float32
    limit: np.float32
    shards: int  # each has its share of the penalty, and sees too little to leave out a cell
    signs: HostArray
