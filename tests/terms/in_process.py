"""Fit arrays in this process, which is quicker than a run on the cluster."""

import numpy as np
import xarray as xr

from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.fitting.fit import fits
from pipeline.fitting.trainer import train
from pipeline.store.model_groups import with_model
from pipeline.system.in_process import InProcess


def blocks(step, x, y, classes=None, weight=None):
    rows, last = np.column_stack([x, y] if weight is None else [x, y, weight]), x.shape[1]
    table = Table(tuple(Column(f"x{i}") for i in range(rows.shape[1])), held=rows)
    position, classes = None if weight is None else last + 1, classes and tuple(range(classes))
    return Blocks.of(step, Problem(table, len(rows), (last,), position, classes), None)


def trained(step, *arrays, **more):
    """Give the model, untested."""
    return next(train(InProcess(), [step], blocks(step, *arrays, **more))).model


def fitted(step, *arrays, **more):
    """Give the step's tree, as a store would have it."""
    result = next(fits(InProcess(), [step], blocks(step, *arrays, **more)))
    return xr.DataTree.from_dict(with_model("fit", result.dataset(), result.model_groups()))["fit"]
