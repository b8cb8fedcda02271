"""Train and score each of a fit's folds."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.splitting.folds import Folds
from pipeline.errors import InputError
from pipeline.fitting import folding, testing
from pipeline.fitting.fold_scores import FoldScores
from pipeline.fitting.trainer import TrainedModel, train
from pipeline.model.model import Model
from pipeline.numerics.arrays import Array
from pipeline.numerics.moments import Moments
from pipeline.scoring.metrics import Evaluation
from pipeline.scoring.scores import Score
from pipeline.settings import Fit
from pipeline.system.passes import Handle, Passes, timed_as
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term

# For each fold, its scores and its targets' statistics on some rows, unless it tests none of them.
_Tested = dict[int, tuple[Score, Moments]]


def scored(step: Fit, whole: TrainedModel, folds: Folds) -> FoldScores:
    """Score the folds by fits of their own, unless the whole fit's only term has a shorter way."""
    passes, model = whole.fit.passes, replace(whole.model, fallback=None)
    # A threshold that the whole fit chose has seen the rows that the folds test.
    if len(model.terms) > 1 or not whole.shares or step.chooses_threshold:
        return _refitted(passes, step, folds)
    [(name, term)] = model.terms.items()
    if not (terms := whole.learners[name].fold_terms(term)):
        return _refitted(passes, step, folds)
    models = passes.begin("folds", _models, model, name, terms, folds.raw.gpu)
    return _in_one_pass(passes, whole.fit.targets, folds, models)


def _in_one_pass(
    passes: Passes, targets: ScaledTargets, folds: Folds, models: Handle
) -> FoldScores:
    raw, evaluations, rows = targets.raw, [], []
    given = _tested, _add_each, raw, targets, folds, models
    found: _Tested = passes.reduce("folds", raw.holding(test=False), *given).result()
    for fold, (score, own) in sorted(found.items()):
        others = reduce(operator.add, (found[i][1] for i in sorted(found) if i != fold))
        scale = np.ones(1) if raw.problem.classes else others.scale
        evaluations.append(Evaluation(score, others.mean, scale))
        rows.append((raw.split.train_rows - own.rows, own.rows))
    return FoldScores(folds, evaluations, rows, subtracted=True)


def _refitted(passes: Passes, step: Fit, folds: Folds) -> FoldScores:
    """Give each fold a whole fit of its own, with every choice made afresh."""
    evaluations, views = [], folding.views(passes, folds)
    for number, raw in enumerate(views, 1):
        with timed_as("folds", passes.seconds):
            try:
                trained = next(train(passes, [step], raw, full=False))
            except InputError as error:
                raise InputError(f"In fold {number} of {folds.count}: {error}") from None
            placed = passes.call("test", testing.placed, trained.model, raw.gpu)
            score = testing.score(passes, targets := trained.fit.targets, placed, 0).score
        evaluations.append(Evaluation(score, targets.baseline, targets.target_scale))
    rows = [(raw.split.train_rows, raw.split.test_rows) for raw in views]
    return FoldScores(folds, evaluations, rows, subtracted=False)


def _models(whole: Model, name: str, terms: Sequence[Term], gpu: bool) -> list[Model]:
    return [testing.placed(replace(whole, terms={name: term}), gpu) for term in terms]


def _tested(
    raw: Blocks, targets: ScaledTargets, folds: Folds, models: Sequence[Model], block: range
) -> _Tested:
    return {
        fold: (
            testing.scored(targets, models[fold], rows, raw.split.train_rows),
            _target_moments(raw, rows),
        )
        for fold, rows in enumerate(folds.tested(block))
        if raw.problem.weights(rows).any()
    }


def _target_moments(raw: Blocks, rows: Array) -> Moments:
    weights = raw.problem.weights(rows)
    y = raw.targets(rows)[weights > 0]
    return replace(Moments.of(y).weighted(y, weights[weights > 0]), rows=len(rows))


def _add_each(left: _Tested, right: _Tested) -> _Tested:
    both = left.keys() & right.keys()
    return left | right | {i: (left[i][0] + right[i][0], left[i][1] + right[i][1]) for i in both}
