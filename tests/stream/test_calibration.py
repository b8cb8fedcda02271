"""The learners' probabilities against a naive calibration, and against how often they come true."""

import numpy as np
import pytest

from pipeline import Replay
from pipeline.stream.heads import calibration
from pipeline.stream.stream_learner import StreamLearner
from tests.stream.reference import softmax


def naive(opinions, y):
    wrong, expected = np.zeros((2, opinions.shape[1], 24))
    for opinion, label in zip(opinions, y, strict=True):
        shares = np.maximum(opinion, 1e-4) / np.maximum(opinion, 1e-4).sum()
        *_, second, best = shares.argsort()
        doubt = 1 - shares[best]
        near = np.array([np.interp(8 * (-np.log(doubt)) ** 0.5, range(24), k) for k in np.eye(24)])
        ratio = near @ ((wrong[best] + 3) / (expected[best] + 3))
        shares *= min(ratio, max(1, 0.9999 / (doubt + shares[second])))
        shares[best] += 1 - shares.sum()
        yield shares
        wrong[best] = (1 - near / 2000) * wrong[best] + near * (label != best)
        expected[best] = (1 - near / 2000) * expected[best] + near * doubt


@pytest.mark.parametrize("classes", [2, 5])
def test_it_is_the_naive_one_and_keeps_the_best_class_even_if_that_is_mostly_wrong(classes):
    rng, sums = np.random.default_rng(0), calibration.blank(classes)
    opinions = np.array([softmax(4 * row) for row in rng.normal(size=(1000, classes))])
    y = np.where(np.arange(1000) < 500, opinions.argmax(axis=1), opinions.argmin(axis=1))
    found = np.zeros_like(opinions)
    for opinion, label, shares in zip(opinions, y, found, strict=True):
        calibration.calibrate(sums, opinion, 1e-4, classes, opinion.argmax(), shares)
        calibration.record(sums, opinion, 1e-4, classes, opinion.argmax(), float(label))
    np.testing.assert_allclose(found, list(naive(opinions, y)), atol=1e-9)
    np.testing.assert_array_equal(found.argmax(axis=1), opinions.argmax(axis=1))


@pytest.mark.parametrize("learner", ["auto", "poster"])
@pytest.mark.parametrize(("classes", "delay"), [(2, 0), (3, 200)])
def test_noisy_labels_come_as_often_as_their_probabilities_say(learner, classes, delay):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, classes))
    y = np.where(rng.random(len(x)) < 0.25, rng.integers(classes, size=len(x)), x.argmax(axis=1))
    model = StreamLearner(Replay(neurons=10, learner=learner, delay=delay), classes)
    answers = model.advance(model.start(x[0], x[0]), x, y.astype(float))
    stated, right = answers.probabilities[5000:].max(axis=1), (answers.predictions == y)[5000:]
    gaps = [abs((stated - right)[band].mean()) for band in np.split(stated.argsort(), 5)]
    assert np.mean(gaps) < 0.02
