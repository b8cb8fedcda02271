"""Each objective's slopes are its loss's derivatives, and its link and start belong to it."""

import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_pinball_loss, mean_tweedie_deviance

from pipeline.objectives.absolute import Absolute
from pipeline.objectives.huber import Huber
from pipeline.objectives.log_link import LogLinked
from pipeline.objectives.objective import ClassObjective, named
from pipeline.objectives.quantile import Quantile
from pipeline.settings.kinds import OBJECTIVES

CASES = [
    *[("squared", 1), ("squared", 3), ("logistic", 2), ("softmax", 3), ("softmax", 5)],
    *[("indicators", 3), ("one_against_rest", 3)],
    *[("poisson", 2), ("gamma", 2), ("tweedie", 2), ("log_mean", 1)],
]
# These are straight in places, so their curvature is that of a parabola that guides the step.
KINKED = [Absolute(2), Quantile(2, (0.3,)), Quantile(3, (0.1, 0.5, 0.95)), Huber(2, np.r_[0.5, 2])]
EVERY_LOSS = pytest.mark.parametrize(("name", "outputs"), CASES)


def drawn(name, outputs):
    rng, objective = np.random.default_rng(outputs), named(name)(outputs)
    y = rng.normal(size=(31, outputs))
    if isinstance(objective, ClassObjective):
        y = np.eye(outputs)[np.arange(31) % outputs]
    if isinstance(objective, LogLinked):
        y = np.exp(y / 2) if name == "gamma" else y.clip(0)
        return objective, y, rng.normal(0, 0.5, y.shape), rng.random(31)
    return objective, y, rng.normal(0, 2, (31, objective.width)), rng.random(31)


def test_every_objective_has_a_case():
    assert {name for name, _ in CASES} | {each.name for each in KINKED} == set(OBJECTIVES)


@EVERY_LOSS
def test_the_slopes_match_finite_differences(name, outputs):
    objective, y, scores, weight = drawn(name, outputs)
    slopes, h = objective.slopes(y, scores, weight), 1e-3
    for k, nudge in enumerate(h * np.eye(objective.width)):
        low, here, high = (weight * objective.loss(y, scores + n * nudge) for n in (-1, 0, 1))
        np.testing.assert_allclose(
            slopes.descent[:, k], (low - high) / (2 * h), atol=1e-6, rtol=1e-6
        )
        np.testing.assert_allclose(slopes.curvature[:, k], (low + high - 2 * here) / h**2, 0, 1e-6)


@EVERY_LOSS
def test_the_start_predicts_the_mean_and_has_no_slope(name, outputs):
    objective, y, _, weight = drawn(name, outputs)
    mean = np.average(y, axis=0, weights=weight)
    scores = np.tile(objective.start(mean), (len(y), 1))
    np.testing.assert_allclose(objective.linked(scores)[0], mean)
    np.testing.assert_allclose(
        objective.slopes(y, scores, weight).descent.sum(axis=0), 0, atol=1e-12
    )


@pytest.mark.parametrize(("name", "outputs"), [("logistic", 2), ("softmax", 3), ("softmax", 5)])
def test_the_loss_of_classes_is_the_log_loss_of_their_probabilities(name, outputs):
    objective, y, scores, _ = drawn(name, outputs)
    expected = log_loss(y.argmax(axis=1), objective.linked(scores))
    assert objective.loss(y, scores).mean() == pytest.approx(expected)


@pytest.mark.parametrize(("name", "outputs"), [("logistic", 2), ("softmax", 3)])
def test_huge_logits_and_an_absent_class_stay_finite_in_float32(name, outputs):
    objective, *arrays = drawn(name, outputs)
    y, scores, weight = (array.astype(np.float32) for array in arrays)
    scores *= 1e6
    with np.errstate(all="raise"):
        found = [objective.loss(y, scores), *objective.slopes(y, scores, weight)]
    with np.errstate(all="raise", under="ignore"):  # a predicted probability may round to 0
        found.append(objective.linked(scores))
    assert all(np.isfinite(each).all() and each.dtype == np.float32 for each in found)
    assert np.isfinite(objective.start(y[0])).all()


@pytest.mark.parametrize("objective", KINKED, ids=lambda each: each.name)
def test_a_kinked_loss_has_its_slope_and_a_step_that_nears_the_target(objective):
    rng = np.random.default_rng(0)
    (y, scores), weight = rng.normal(0, 2, (2, 31, objective.width)), rng.random(31)
    descent, curvature = objective.slopes(y, scores, weight)
    for k, nudge in enumerate(1e-6 * np.eye(objective.width)):
        low, high = (weight * objective.loss(y, scores + n * nudge) for n in (-1, 1))
        np.testing.assert_allclose(descent[:, k], (low - high) / 2e-6, atol=1e-6)
    if isinstance(objective, Huber):
        np.testing.assert_allclose(scores + descent / curvature, y)
    else:
        beyond = (scores + descent / curvature - y) * np.sign(y - scores)
        np.testing.assert_allclose(beyond, 0.3 * abs(y - scores).mean(), 1e-4)
    start = objective.start_on(y.mean(axis=0), y, scores, weight)
    near = [weight @ objective.loss(y, scores + start + n) for n in (0, -0.01, 0.01)]
    assert np.argmin(near) == 0


@pytest.mark.parametrize("name", ["poisson", "gamma", "tweedie"])
def test_a_deviance_is_that_of_scikit_learn(name):
    objective, y, scores, _ = drawn(name, 1)
    expected = mean_tweedie_deviance(y, np.exp(scores), power=objective.power)
    assert objective.metrics(y, scores)["deviance"].mean() == pytest.approx(expected)


def test_the_pinball_loss_is_that_of_scikit_learn():
    _, y, scores, _ = drawn("squared", 1)
    found = Quantile(1, (0.2,)).metrics(y, scores)["pinball_loss"].mean()
    assert found == pytest.approx(mean_pinball_loss(y, scores, alpha=0.2))
