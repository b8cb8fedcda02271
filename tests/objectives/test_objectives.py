"""Each loss's slopes are its derivatives, and its link and constant belong to it."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from pipeline.objectives.objective import loss_for

EVERY_LOSS = pytest.mark.parametrize(
    ("columns", "classes"), [(1, False), (3, False), (2, True), (3, True), (5, True)]
)


def drawn(columns, classes):
    rng, loss = np.random.default_rng(columns), loss_for(columns, classes)
    y = np.eye(columns)[np.arange(31) % columns] if classes else rng.normal(size=(31, columns))
    return loss, y, rng.normal(0, 2, (31, loss.width)), rng.random(31)


@EVERY_LOSS
def test_the_slopes_match_finite_differences(columns, classes):
    loss, y, outputs, weight = drawn(columns, classes)
    slopes, h = loss.slopes(y, outputs, weight), 1e-3
    for k, nudge in enumerate(h * np.eye(loss.width)):
        low, here, high = (weight * loss.each(y, outputs + n * nudge) for n in (-1, 0, 1))
        np.testing.assert_allclose(slopes.descent[:, k], (low - high) / (2 * h), atol=1e-6)
        np.testing.assert_allclose(slopes.curvature[:, k], (low + high - 2 * here) / h**2, 0, 1e-6)


@EVERY_LOSS
def test_the_constant_predicts_the_mean_and_has_no_slope(columns, classes):
    loss, y, _, weight = drawn(columns, classes)
    mean = np.average(y, axis=0, weights=weight)
    outputs = np.tile(loss.constant(mean), (len(y), 1))
    np.testing.assert_allclose(loss.linked(outputs)[0], mean)
    np.testing.assert_allclose(loss.slopes(y, outputs, weight).descent.sum(axis=0), 0, atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_the_loss_of_classes_is_the_log_loss_of_their_probabilities(classes):
    loss, y, outputs, _ = drawn(classes, True)
    expected = log_loss(y.argmax(axis=1), loss.linked(outputs))
    assert loss.each(y, outputs).mean() == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_huge_logits_and_an_absent_class_stay_finite_in_float32(classes):
    loss, *arrays = drawn(classes, True)
    y, outputs, weight = (array.astype(np.float32) for array in arrays)
    outputs *= 1e6
    with np.errstate(all="raise"):
        found = loss.each(y, outputs), *loss.slopes(y, outputs, weight), loss.linked(outputs)
    assert all(np.isfinite(each).all() and each.dtype == np.float32 for each in found)
    assert np.isfinite(loss.constant(y[0])).all()
