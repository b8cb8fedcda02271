"""The pass that scores a fitted model on the test rows."""

import operator

import numpy as np

from pipeline.batch.scores import ClassScore, Score, ValueScore
from pipeline.fitting.passes import Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.model.additive import Model
from pipeline.numerics.arrays import library

_SAMPLED_RESIDUALS = 2000


def score(passes: Passes, blocks: ScaledBlocks, model: Model) -> Score:
    placed, tests = (
        passes.call("test", _placed, model, blocks.raw.gpu),
        blocks.raw.holding(test=True),
    )
    total: Score = passes.reduce("test", tests, _scored, operator.add, blocks, placed).result()
    return total


def _placed(model: Model, gpu: bool) -> Model:
    return model.on(library(gpu))


def _scored(blocks: ScaledBlocks, model: Model, block: range) -> Score:
    raw, ratios = blocks.raw, {}
    table_rows = raw.table_rows(block, test=True)
    rows, scores = raw.examples(table_rows), model.scores(table_rows)
    main: ClassScore | ValueScore
    if model.link is None:
        main = ValueScore.of(scores, rows.y, -(-raw.split.test_rows // _SAMPLED_RESIDUALS))
        name, values = "weighted_mse", ((scores - rows.y) ** 2).mean(axis=1)
    else:
        labels = rows.y.argmax(axis=1)
        # With a rare class the scores crowd round its prior, so they are ranked relative to that.
        margins = scores[:, 1] - blocks.targets.mean[1]
        if model.link.name != "linear":
            scores = model.link.log_probabilities(scores)
            margins = scores[:, 1] - scores[:, 0]
            ratios["log_loss"] = np.array([-float((scores * rows.y).sum()), len(scores)])
        main = ClassScore.of(scores, labels, margins)
        name, values = "weighted_accuracy", scores.argmax(axis=1) == labels
    if raw.problem.weight is not None:
        ratios[name] = np.array([float((rows.weight * values).sum()), float(rows.weight.sum())])
    return Score(main, ratios)
