"""The pass that scores a fitted model on the test rows, and keeps a sample of them."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.splitting.split import NothingToTest
from pipeline.model.model import Model
from pipeline.numerics.arrays import Array, HostArray, library, namespace, to_host
from pipeline.numerics.seeds import generator
from pipeline.objectives.objective import ClassObjective
from pipeline.scoring.judging import judged
from pipeline.scoring.scores import Score
from pipeline.scoring.two_classes import Margins
from pipeline.system.passes import Handle, Passes
from pipeline.terms.targets import ScaledTargets

_SAMPLED_RESIDUALS = 2000


@dataclass(frozen=True)
class Scored:
    """The scores of some test rows, and a sample of those rows with the table's own columns."""

    score: Score
    sample: HostArray
    weight: float  # of all those rows
    target_sums: HostArray  # with their weights

    def __add__(self, other: "Scored") -> "Scored":
        sample = np.concatenate([self.sample, other.sample])
        sums = self.weight + other.weight, self.target_sums + other.target_sums
        return Scored(self.score + other.score, sample, *sums)


def score(passes: Passes, targets: ScaledTargets, model: Handle, sampled: int) -> Scored:
    """Score a `placed` model. About `sampled` rows are kept, in random order, if they weigh."""
    raw, tests = targets.raw, targets.raw.holding(test=True)
    total: Scored = passes.reduce(
        "test", tests, _tested, operator.add, raw, targets, model, sampled
    ).result()
    if not total.score.main.rows:
        raise NothingToTest("Every test row has weight 0. Remove such rows, or test on others.")
    sample = total.sample[raw.problem.weights(total.sample) > 0]
    return replace(total, sample=generator(raw.split.seed, "importance order").permutation(sample))


def placed(model: Model, gpu: bool) -> Model:
    return model.on(library(gpu))


def _tested(
    raw: Blocks, targets: ScaledTargets, model: Model, sampled: int, block: range
) -> Scored:
    split, rows = raw.split, raw.table_rows(block, test=True)
    lots = generator(split.seed, "importance", block.start).random(len(rows))
    kept = namespace(rows).asarray(np.flatnonzero(lots < sampled / split.test_rows))
    weights = raw.problem.weights(rows)
    sums = float(weights.sum()), to_host(weights @ raw.targets(rows))
    own = scored(targets, model, rows, split.test_rows, plotted=sampled > 0)
    return Scored(own, to_host(rows[kept]), *sums)


def scored(
    targets: ScaledTargets, model: Model, table_rows: Array, among: int, plotted: bool = False
) -> Score:
    """Score some of the rows of a pass that scores `among` rows in all."""
    raw, problem = targets.raw, targets.raw.problem
    weights = None if problem.weight is None else problem.weights(table_rows)
    margins, every = margins_of(targets), -(-among // _SAMPLED_RESIDUALS)
    y, scores = raw.targets(table_rows), model.scores(table_rows)
    return judged(
        model.objective, scores, model.offsets(table_rows), y, weights, margins, every, plotted
    )


def margins_of(targets: ScaledTargets) -> Margins | None:
    """Say how a classifier's scores rank the rows."""
    if not isinstance(targets.objective, ClassObjective):
        return None
    positive = targets.raw.problem.positive
    return Margins(targets.objective, positive, float(targets.targets.mean[positive]))
