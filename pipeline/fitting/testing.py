"""The pass that scores a fitted model on the test rows, and keeps a sample of them."""

import operator
from dataclasses import dataclass

import numpy as np

from pipeline.scoring.scores import ClassScore, Score, ValueScore, mean_ratio
from pipeline.errors import InputError
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.model.model import Model
from pipeline.model.links import Link
from pipeline.scoring.two_classes import Margins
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
    if not total.score.main.rows:
        raise InputError("Every test row has weight 0. Remove such rows, or test on others.")
    sample = total.sample[raw.problem.weights(total.sample) > 0]
    return Scored(total.score, generator(raw.split.seed, "importance order").permutation(sample))


def placed(model: Model, gpu: bool) -> Model:
    return model.on(library(gpu))


def _tested(blocks: ScaledBlocks, model: Model, sampled: int, block: range) -> Scored:
    split, rows = blocks.raw.split, blocks.raw.table_rows(block, test=True)
    lots = generator(split.seed, "importance", block.start).random(len(rows))
    kept = namespace(rows).asarray(np.flatnonzero(lots < sampled / split.test_rows))
    return Scored(scored(blocks, model, rows, split.test_rows), to_host(rows[kept]))


def scored(blocks: ScaledBlocks, model: Model, table_rows: Array, among: int) -> Score:
    """Score some of the rows of a pass that scores `among` rows in all."""
    raw, problem = blocks.raw, blocks.raw.problem
    weights = None if problem.weight is None else problem.weights(table_rows)
    margins = margins_of(model.link, blocks) if model.link else None
    every = -(-among // _SAMPLED_RESIDUALS)
    return judged(model.scores(table_rows), raw.targets(table_rows), weights, margins, every)


def margins_of(link: Link, blocks: ScaledBlocks) -> Margins:
    positive = blocks.raw.problem.positive
    return Margins(link, positive, float(blocks.targets.mean[positive]))


def judged(
    scores: Array, y: Array, weights: Array | None, margins: Margins | None, every: int = 1
) -> Score:
    """Score a model's outputs before its link against y, in which a class is 0s with one 1.

    Both are rows × outputs. Regression has no `margins`, and keeps one row in `every` to plot.
    Every score is weighted, and a row of weight 0 is not even counted.
    """
    if weights is not None:
        scores, y, weights = (each[weights > 0] for each in (scores, y, weights))
    if margins is None:
        return Score(ValueScore.of(scores, y, every, weights), {}, weights is not None)
    link, ratios = margins.link, {}
    if link.name != "linear":
        ratios["log_loss"] = mean_ratio(-(link.log_probabilities(scores) * y).sum(axis=1), weights)
    favour = margins.of(scores) if y.shape[1] == 2 else None
    main = ClassScore.of(link.votes(scores), y.argmax(axis=1), favour, margins.positive, weights)
    return Score(main, ratios, weights is not None)
