"""The passes that deal a fit's training rows into folds, and that train and score each fold."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.terms.dense.algebra.exact import Exact
from pipeline.scoring.metrics import Evaluation
from pipeline.scoring.scores import Score
from pipeline.data.blocks import Blocks
from pipeline.data.dealers import Buckets, GroupDealer, RowDealer
from pipeline.data.folds import Folds, labels_of, period_ends
from pipeline.data.lottery import GroupLottery
from pipeline.errors import InputError
from pipeline.fitting import testing as scoring
from pipeline.terms.dense.choices import Choices
from pipeline.fitting.fold_scores import FoldScores
from pipeline.system.passes import Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.dense.threads import decomposing
from pipeline.terms.dense.training import Training
from pipeline.model.model import Model
from pipeline.terms.dense.term import Dense
from pipeline.numerics.arrays import Array, HostArray, to_host
from pipeline.numerics.moments import Moments
from pipeline.settings import Fit

# Folds that subtract share the few numbers that the whole fit chose with their targets in view: the
# penalty, the calibration and, after a search, a weight for each feature. That needs many rows.
_FEWEST_ROWS, _FEWEST_SEARCHED, _ROWS_FOR_A_FEATURE = 1000, 10_000, 200
# For each fold, its scores and its targets' statistics on some rows, unless it tests none of them.
_Tested = dict[int, tuple[Score, Moments]]


def dealt(passes: Passes, step: Fit, raw: Blocks) -> Folds | None:
    """Make the step's folds, if it wants any."""
    if not (count := step.folds):
        return None
    problem, split, training = raw.problem, raw.split, raw.holding(test=False)
    if split.train_rows < 2 * count:
        raise InputError(
            f"folds={count} needs {2 * count} training rows, and there are {split.train_rows}. "
            "Lower folds, or use more rows."
        )
    ends = period_ends(split.timeline, count) if split.timeline else None
    if problem.grouping:
        return Folds(raw, count, _group_dealer(passes, raw, count), ends)
    if ends is not None:
        return Folds(raw, count, None, ends)
    if problem.classes:
        counts = passes.reduce("folds", training, _class_counts, operator.or_, raw).result()
    else:
        counts = {block.start: np.array([rows]) for block, rows in training.items()}
    return Folds(raw, count, RowDealer.of(count, split.seed, counts))


def may_subtract(folds: Folds, asked: Fit, choices: Choices) -> bool:
    """Say whether each fold's dense model may be solved from the whole fit's summary.

    Folds in time may not: the inputs' scaling would know the range of the later rows.
    """
    shape = choices.shape
    searched = max(_FEWEST_SEARCHED, _ROWS_FOR_A_FEATURE * shape.features)
    fewest = searched if asked.searches else _FEWEST_ROWS
    able = Solver.named(choices.step.solver).subtracts
    return able and folds.ends is None and shape.rows >= fewest


def subtracted(passes: Passes, folds: Folds, trained: Training, model: Model) -> FoldScores:
    """Solve each fold from the Gram matrix of all rows less its own, and score all in one pass."""
    blocks, width = trained.blocks, trained.solution.model.design.layer.width
    given = trained.step, trained.solution.penalty, model, blocks.raw.gpu, trained.fold_grams
    models = passes.call("folds", decomposing, width, _fold_models, *given)
    training = blocks.raw.holding(test=False)
    found: _Tested = passes.reduce(
        "folds", training, _tested, _add_each, blocks, folds, models
    ).result()
    evaluations, rows = [], []
    for fold, (score, own) in sorted(found.items()):
        others = reduce(operator.add, (found[i][1] for i in sorted(found) if i != fold))
        scale = np.ones(1) if blocks.raw.problem.classes else others.scale
        evaluations.append(Evaluation(score, others.mean, scale))
        rows.append((blocks.raw.split.train_rows - own.rows, own.rows))
    return FoldScores(folds, evaluations, rows, subtracted=True)


def refitted(
    passes: Passes, folds: Folds, fit: Callable[[Blocks], tuple[ScaledBlocks, Model]]
) -> FoldScores:
    """Give each fold a whole `fit` of its own, with every choice made afresh."""
    evaluations, views = [], _views(passes, folds)
    for number, raw in enumerate(views, 1):
        with timed_as("folds", passes.seconds):
            try:
                blocks, model = fit(raw)
            except InputError as error:
                raise InputError(f"In fold {number} of {folds.count}: {error}") from None
            placed = passes.call("test", scoring.placed, model, raw.gpu)
            score = scoring.score(passes, blocks, placed, 0).score
        evaluations.append(Evaluation(score, blocks.baseline, blocks.target_scale))
    rows = [(raw.split.train_rows, raw.split.test_rows) for raw in views]
    return FoldScores(folds, evaluations, rows, subtracted=False)


def by_ids(passes: Passes, raw: Blocks, position: int) -> Blocks:
    """View the training rows as a fit that tests a fifth of these ids, and does not read them."""
    raw = replace(raw, problem=replace(raw.problem, groups=position))
    raw = raw.keeping(raw.features.column != position)
    return _views(passes, Folds(raw, 5, _group_dealer(passes, raw, 5)))[0]


def _group_dealer(passes: Passes, raw: Blocks, folds: int) -> GroupDealer:
    problem, training = raw.problem, raw.holding(test=False)
    buckets = Buckets(GroupLottery(problem.grouping, raw.split.seed), problem.class_count or 1)
    found = passes.reduce("folds", training, _bucket_counts, operator.add, raw, buckets)
    return GroupDealer.of(folds, buckets, found.result())


def _views(passes: Passes, folds: Folds) -> list[Blocks]:
    training = folds.raw.holding(test=False)
    counts = passes.reduce("folds", training, _side_counts, operator.add, folds.raw, folds).result()
    return [folds.blocks(fold, np.array(counts)) for fold in range(folds.count)]


@contextmanager
def timed_as(name: str, seconds: dict[str, float]) -> Iterator[None]:
    """Count the time of all passes within under this one name."""
    before = dict(seconds)
    seconds.clear()
    try:
        yield
    finally:
        before[name] = before.get(name, 0) + sum(seconds.values())
        seconds.clear()
        seconds.update(before)


def _class_counts(raw: Blocks, block: range) -> dict[int, HostArray]:
    labels = labels_of(raw.problem, raw.table_rows(block, test=False))
    return {block.start: np.bincount(labels, minlength=raw.problem.outputs)}


def _bucket_counts(raw: Blocks, buckets: Buckets, block: range) -> HostArray:
    rows = raw.table_rows(block, test=False)
    return buckets.counts(rows, labels_of(raw.problem, rows))


def _side_counts(raw: Blocks, folds: Folds, block: range) -> list[HostArray]:
    return [folds.sides(block, raw.table_rows(block, test=False)).sum(axis=2)]


def _fold_models(
    step: Fit, penalty: HostArray, model: Model, gpu: bool, grams: Sequence[Array]
) -> list[Model]:
    (dense,), total, models = model.terms, reduce(operator.add, grams), []
    assert isinstance(dense, Dense)
    # In a sweep the matrices may be a larger layer's, whose first neurons are the step's.
    rest = len(dense.network.beta) - step.neurons + len(dense.offset) + 1
    own = np.r_[: step.neurons, -rest:0]
    for gram in grams:
        others = to_host(total - gram)[np.ix_(own, own)]
        beta, intercept = _ridge(others, np.broadcast_to(penalty, len(dense.offset)))
        network = replace(dense.network, beta=beta, intercept=intercept)
        models.append(scoring.placed(replace(model, terms=(replace(dense, network=network),)), gpu))
    return models


def _ridge(gram: HostArray, penalties: HostArray) -> tuple[HostArray, HostArray]:
    """Solve (HᵀH + λI) β = Hᵀy about the means, from the Gram matrix of [H | y | 1].

    Each output has its λ. This gives β and the intercept, far sooner than a spectrum would.
    """
    centred, mean = Exact.centred(gram), gram[-1, :-1] / gram[-1, -1]
    width = len(centred) - len(penalties)
    beta = np.empty((width, len(penalties)))
    for penalty in np.unique(penalties):
        square, own = centred[:width, :width] + penalty * np.eye(width), penalties == penalty
        beta[:, own] = np.linalg.solve(square, centred[:width, width:][:, own])
    return beta, mean[width:] - mean[:width] @ beta


def _tested(blocks: ScaledBlocks, folds: Folds, models: Sequence[Model], block: range) -> _Tested:
    raw = blocks.raw
    return {
        fold: (
            scoring.scored(blocks, models[fold], rows, raw.split.train_rows),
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
