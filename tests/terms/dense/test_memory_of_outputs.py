"""The projected memory of a fit with many classes covers what it allocates."""

import tracemalloc

import numpy as np
import pytest

from pipeline import Fit
from pipeline.fitting.fit import fits
from pipeline.system.in_process import InProcess
from pipeline.terms.dense import footprint
from tests.terms.in_process import blocks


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
    x, y = rng.standard_normal((3000, 3)), np.arange(3000) % classes
    penalty = None if settings["solver"] == "pinv" else 1
    step = Fit(neurons=60, weights="gaussian", penalty=penalty, **settings)
    raw = blocks(step, x, y, classes)
    next(fits(InProcess(), [step], raw))  # compiles the loops
    tracemalloc.start()
    next(fits(InProcess(), [step], raw))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    projected = footprint.with_outputs(step, raw).matrices
    assert peak < projected < 4 * peak
