"""Set a model's intercept last, so that under a log link its predictions have the right sum."""

import operator
from dataclasses import replace

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.fitting import testing
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray, namespace, to_host
from pipeline.objectives.log_link import TINY
from pipeline.system.passes import Passes


def balanced(passes: Passes, raw: Blocks, model: Model, with_tests: bool = False) -> Model:
    """Make the weighted predictions of the rows that it learned sum to their weighted targets."""
    if not model.objective.balances:
        return model
    raw = raw.all_training() if with_tests else raw
    placed, training = (
        passes.begin("balance", testing.placed, model, raw.gpu),
        raw.holding(test=False),
    )
    wanted, found = passes.reduce("balance", training, _sums, operator.add, raw, placed).result()
    shift = np.log(np.where(wanted > 0, wanted / np.where(wanted > 0, found, 1), TINY))
    return replace(model, intercept=model.intercept + shift)


def _sums(raw: Blocks, model: Model, block: range) -> HostArray:
    rows = raw.table_rows(block, test=False)
    rows = rows[raw.problem.weights(rows) > 0]
    if not len(rows):
        return np.zeros((2, raw.problem.outputs))
    weight, both = raw.problem.weights(rows), (raw.targets(rows), model.predictions(rows))
    return to_host(namespace(rows).stack([weight @ each for each in both]))
