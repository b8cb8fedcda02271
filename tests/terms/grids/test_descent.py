"""The descent reaches the optimum that other solvers find on the explicit 0/1 matrix."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression, Ridge

from pipeline.objectives.logistic import Logistic
from pipeline.objectives.softmax import Softmax
from pipeline.objectives.squared import Squared
from pipeline.terms.grids.algebra.descent import Descent, PassSums
from tests.terms.grids import naive

PENALTY, ROWS = 3.0, 401


@pytest.fixture(scope="module")
def problem():
    rng, inputs = np.random.default_rng(0), [naive.number(9), naive.category(4), naive.number(5)]
    bins = naive.random_bins(inputs, ROWS, rng)
    cells, matrix = naive.random_cells(naive.random_grids(inputs, 6, 64, 0), bins, rng)
    return bins, cells, matrix, rng.integers(4, size=ROWS).astype(np.float32)


def descents(problem, objective, y, passes=60):
    bins, cells, _, weight = problem
    zeros, y = np.zeros((len(cells), objective.width), np.float32), y.astype(np.float32)
    descent = Descent(PENALTY, cells.grids, objective.is_quadratic, zeros)
    for _ in range(passes):
        outputs = cells.outputs(bins, descent.beta)
        slopes = objective.slopes(y, outputs, weight)
        sums = cells.sums(bins, np.hstack(slopes) if descent.wants_curvature else slopes.descent)
        descent = descent.after(
            PassSums(float(objective.loss(y, outputs) @ weight.astype(float)), sums)
        )
        yield descent


@pytest.mark.parametrize("targets", [1, 3])
def test_the_squared_loss_gives_ridge_regression(problem, targets):
    _, cells, matrix, weight = problem
    rng = np.random.default_rng(1)
    y = matrix @ rng.normal(size=(len(cells), targets)) + rng.normal(size=(ROWS, targets))
    ridge = Ridge(PENALTY, fit_intercept=False).fit(matrix, y, weight.astype(float))
    *_, last = descents(problem, Squared(targets), y)
    np.testing.assert_allclose(last.lowest[0].T, np.atleast_2d(ridge.coef_), atol=0.01)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_the_log_losses_give_logistic_regression_and_never_rise(problem, classes):
    _, cells, matrix, weight = problem
    rng = np.random.default_rng(classes)
    chances = softmax(matrix @ rng.normal(size=(len(cells), classes)), axis=1)
    y = rng.multinomial(1, chances)
    rival = LogisticRegression(C=1 / PENALTY, fit_intercept=False, tol=1e-10, max_iter=1000)
    rival.fit(matrix, y.argmax(axis=1), weight.astype(float))
    way = list(descents(problem, (Logistic if classes == 2 else Softmax)(classes), y))
    np.testing.assert_allclose(way[-1].lowest[0].T, rival.coef_, atol=0.01)
    assert (np.diff([descent.lowest[1] for descent in way]) <= 0).all()


def test_it_stays_at_zero_where_there_is_nothing_to_learn(problem):
    *_, last = descents(problem, Squared(1), np.zeros((ROWS, 1)), passes=5)
    assert not last.beta.any()
