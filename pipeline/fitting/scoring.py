"""The pass that scores a fitted model on the test rows, and keeps a sample of them."""

import operator
from dataclasses import dataclass

import numpy as np

from pipeline.batch.scores import ClassScore, Score, ValueScore
from pipeline.fitting.passes import Handle, Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.model.additive import Model
from pipeline.numerics.arrays import Array, HostArray, library, namespace, to_host
from pipeline.numerics.seeds import generator

_SAMPLED_RESIDUALS = 2000


@dataclass(frozen=True)
class Scored:
    """The scores of some test rows, and a sample of those rows with the table's own columns."""

    score: Score
    sample: HostArray

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(self.score + other.score, np.concatenate([self.sample, other.sample]))


def score(passes: Passes, blocks: ScaledBlocks, model: Handle, sampled: int) -> Scored:
    """Score a `placed` model. About `sampled` rows are kept, in random order, if they weigh."""
    raw, tests = blocks.raw, blocks.raw.holding(test=True)
    total = passes.reduce("test", tests, _tested, operator.add, blocks, model, sampled).result()
    sample = total.sample[raw.problem.weights(total.sample) > 0]
    return Scored(total.score, generator(raw.split.seed, "importance order").permutation(sample))


def placed(model: Model, gpu: bool) -> Model:
    return model.on(library(gpu))


def _tested(blocks: ScaledBlocks, model: Model, sampled: int, block: range) -> Scored:
    split, rows = blocks.raw.split, blocks.raw.table_rows(block, test=True)
    lots = generator(split.seed, "importance", block.start).random(len(rows))
    kept = namespace(rows).asarray(np.flatnonzero(lots < sampled / split.test_rows))
    return Scored(_scored(blocks, model, rows), to_host(rows[kept]))


def _scored(blocks: ScaledBlocks, model: Model, table_rows: Array) -> Score:
    raw, ratios = blocks.raw, {}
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
