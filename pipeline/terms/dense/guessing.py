"""Fit a small layer to a sample by Newton's method, as the point from which the whole layer steps.

One step from so near is about as good as many from a constant, and reads all rows only once.
"""

from dataclasses import replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import trials
from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.trials import LayerOption, TrialRows
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.terms.dense.response import WorkingResponse, stepped, usual_curvature
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.term import Dense
from pipeline.terms.targets import ScaledTargets

_NEURONS, _MOST_STEPS = 96, 8
_LENGTHS = np.array([0, 1 / 16, 1 / 4, 1 / 2, 1, 2])  # of a step, in Newton steps
_SETTLED = 2e-3  # the share of the loss that the last step removes


def guessed(
    targets: ScaledTargets, blocks: ScaledBlocks, step: Fit, sample: HostArray
) -> WorkingResponse:
    """Give the working response around a small layer that has learned these rows of the table."""
    pilot, (y, weight) = blocks.raw.examples(sample), targets.goals(sample)
    blocks = replace(blocks, precision="float64")
    warp = blocks.robust(pilot) if step.neurons else Warp.none(pilot.x.shape[1])
    x, starts = blocks.scaling.scaled(pilot.x), targets.starts(sample)
    layer = Fit(activation="sigmoid", weights="gaussian", plasticity="off", seed=step.seed)
    neurons = _NEURONS if x.shape[1] > trials.MOST_FEATURES else min(step.neurons, _NEURONS)
    outputs, beta, intercept = np.zeros(starts.shape), np.zeros(1), np.zeros(1)
    for _ in range(_MOST_STEPS):
        slopes = targets.objective.slopes(y, starts + outputs, np.ones(len(y)))
        rows = Rows(x, *stepped(outputs, slopes, weight, usual_curvature(slopes, weight)))
        network = trials.trial(TrialRows(rows, rows[:0]), neurons, LayerOption(layer, warp)).model
        change = network.outputs(warp(x).astype("float32")) - outputs
        losses = [
            weight @ targets.objective.loss(y, starts + outputs + n * change) for n in _LENGTHS
        ]
        length = _LENGTHS[np.argmin(losses)]
        outputs = outputs + length * change
        beta = beta + length * (network.beta - beta)
        intercept = intercept + length * (network.intercept - intercept)
        if min(losses) >= (1 - _SETTLED) * losses[0]:
            break
    guess = Dense(
        replace(blocks, warp=warp, precision="float32").scaling,
        replace(network, beta=beta, intercept=intercept),
    )
    return WorkingResponse.around(targets, guess, sample)
