"""Each objective's slopes are its loss's derivatives, and its link and start belong to it."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from pipeline.objectives.objective import ClassObjective, named
from pipeline.settings.kinds import OBJECTIVES

CASES = [
    *[("squared", 1), ("squared", 3), ("logistic", 2), ("softmax", 3), ("softmax", 5)],
    *[("indicators", 3), ("one_against_rest", 3)],
]
EVERY_LOSS = pytest.mark.parametrize(("name", "outputs"), CASES)


def drawn(name, outputs):
    rng, objective = np.random.default_rng(outputs), named(name)(outputs)
    y = rng.normal(size=(31, outputs))
    if isinstance(objective, ClassObjective):
        y = np.eye(outputs)[np.arange(31) % outputs]
    return objective, y, rng.normal(0, 2, (31, objective.width)), rng.random(31)


def test_every_objective_has_a_case():
    assert {name for name, _ in CASES} == set(OBJECTIVES)


@EVERY_LOSS
def test_the_slopes_match_finite_differences(name, outputs):
    objective, y, scores, weight = drawn(name, outputs)
    slopes, h = objective.slopes(y, scores, weight), 1e-3
    for k, nudge in enumerate(h * np.eye(objective.width)):
        low, here, high = (weight * objective.loss(y, scores + n * nudge) for n in (-1, 0, 1))
        np.testing.assert_allclose(slopes.descent[:, k], (low - high) / (2 * h), atol=1e-6)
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
