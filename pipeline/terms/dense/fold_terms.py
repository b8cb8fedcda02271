"""Solve each fold's dense term from the Gram matrix of all training rows, less the fold's own."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, to_host
from pipeline.settings import Fit
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.solvers.solver import Solver, Training
from pipeline.terms.dense.term import Dense
from pipeline.terms.dense.threads import decomposing
from pipeline.terms.learner import FitContext
from pipeline.terms.term import Term

# Folds that subtract share the few numbers that the whole fit chose with their targets in view: the
# penalty, the calibration and, after a search, a weight for each feature. That needs many rows.
_FEWEST_ROWS, _FEWEST_SEARCHED, _ROWS_FOR_A_FEATURE = 1000, 10_000, 200


def may_subtract(fit: FitContext, choices: Choices) -> bool:
    """Say whether the fit has folds that may be solved so.

    Folds in time may not: the inputs' scaling would know the range of the later rows.
    """
    shape = choices.shape
    searched = max(_FEWEST_SEARCHED, _ROWS_FOR_A_FEATURE * shape.features)
    fewest = searched if fit.step.searches else _FEWEST_ROWS
    able = Solver.named(choices.step.solver).subtracts
    return bool(able and fit.folds and fit.folds.ends is None and shape.rows >= fewest)


def subtracted(passes: Passes, training: Training, whole: Term) -> Handle:
    """Give a list of the folds' terms, which differ from `whole` in their coefficients alone."""
    width = training.solution.model.design.layer.width
    given = training.step, training.solution.penalty, whole, training.fold_grams
    return passes.call("folds", decomposing, width, _solved, *given)


def _solved(step: Fit, penalty: HostArray, whole: Dense, grams: Sequence[Array]) -> list[Dense]:
    total, (width, outputs), terms = reduce(operator.add, grams), whole.network.beta.shape, []
    # In a sweep the matrices may be a larger layer's, whose first neurons are the step's.
    own = np.r_[: step.neurons, step.neurons - width - outputs - 1 : 0]
    for gram in grams:
        others = to_host(total - gram)[np.ix_(own, own)]
        beta, intercept = _ridge(others, np.broadcast_to(penalty, outputs))
        terms.append(replace(whole, network=replace(whole.network, beta=beta, intercept=intercept)))
    return terms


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
