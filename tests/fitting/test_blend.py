"""With many rows, the terms' shares are those of the best mix that has no negative share."""

import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.special import softmax

from pipeline.fitting import blend
from pipeline.objectives.logistic import Logistic
from pipeline.objectives.softmax import Softmax
from pipeline.objectives.squared import Squared

ROWS = 20_000


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_each_target_gets_its_non_negative_least_squares(unit):
    rng, constant = np.random.default_rng(0), np.array([5.0, -2])
    terms = rng.normal(size=(3, ROWS, 2)) + rng.normal(size=(ROWS, 2))
    y = np.einsum("trk,tk->rk", terms, [[0.7, 0.1], [-0.3, 0.2], [0.5, 1.2]])
    y += rng.normal(size=y.shape)
    weight = rng.integers(3, size=ROWS).astype(float)
    y[weight == 0] = 1000
    root = weight**0.5
    expected = [nnls((terms[..., k] * root).T, y[:, k] * root)[0] for k in range(2)]
    given = unit * (constant + terms), unit * (constant + y), weight, unit * constant
    found = blend.shares(Squared(2), *given)
    np.testing.assert_allclose(found.T, expected, atol=0.005)
    assert found[1, 0] == 0


@pytest.mark.parametrize("classes", [2, 4])
def test_classes_share_the_mix_that_drew_them(classes):
    rng, loss = np.random.default_rng(0), (Logistic if classes == 2 else Softmax)(classes)
    terms, constant = rng.normal(0, 2, (3, ROWS, loss.width)), rng.normal(size=loss.width)
    logits = np.pad(constant + 0.8 * terms[0] + 0.3 * terms[2], [(0, 0), (classes - loss.width, 0)])
    y = rng.multinomial(1, softmax(logits, axis=1))
    found = blend.shares(loss, constant + terms, y, np.ones(ROWS), constant)
    np.testing.assert_allclose(found, np.tile([[0.8], [0], [0.3]], loss.width), atol=0.03)
    assert not found[1].any()


def test_a_few_rows_leave_the_shares_nearly_equal():
    terms, y = np.array([[[0.1], [-0.1]], [[-0.1], [0.1]]]), np.array([[1.0], [-1]])
    found = blend.shares(Squared(1), terms, y, np.ones(2), np.zeros(1))
    np.testing.assert_allclose(found, 0.5, atol=0.05)


@pytest.mark.parametrize("size", [0, 1], ids=["constant", "varying"])
def test_a_term_without_any_error_is_followed(size):
    y, noise = size * np.random.default_rng(0).normal(size=(2, 500, 1))
    terms = np.stack([y, y + noise])
    found = blend.shares(Squared(1), terms, y, np.ones(500), np.zeros(1))
    np.testing.assert_allclose(np.tensordot(found[:, 0], terms, 1), y, atol=1e-3)
