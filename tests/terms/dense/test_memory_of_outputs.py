"""The projected memory of a fit with many classes covers what it allocates."""

import tracemalloc

import numpy as np
import pytest

from pipeline import Fit
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.fitting.fit import fits
from pipeline.system.in_process import InProcess
from pipeline.terms.dense import footprint


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "exact", "probabilities": True},
        {"solver": "pinv"},
        {"solver": "preconditioned"},
        {"solver": "compressive", "rank": 20},
    ],
    ids=lambda settings: settings["solver"],
)
def test_the_projection_is_near_the_peak_and_above_it(settings):
    classes, rng = 200, np.random.default_rng(0)
    rows = np.column_stack([rng.standard_normal((3000, 3)), np.arange(3000) % classes])
    table = Table(tuple(map(Column, "abcy")), held=rows)
    penalty = None if settings["solver"] == "pinv" else 1
    step = Fit(neurons=60, weights="gaussian", penalty=penalty, **settings)
    raw = Blocks.of(step, Problem(table, 3000, (3,), None, tuple(range(classes))), None)
    next(fits(InProcess(), [step], raw))  # compiles the loops
    tracemalloc.start()
    next(fits(InProcess(), [step], raw))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    projected = footprint.with_outputs(step, raw).matrices
    assert peak < projected < 4 * peak
