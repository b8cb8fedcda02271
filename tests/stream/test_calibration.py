"""The learners' probabilities against a naive calibration, and against how often they come true."""

import numpy as np
import pytest

from pipeline import OnlineClassifier, Replay
from pipeline.model import learner_state
from pipeline.store import leaves
from pipeline.stream.heads import calibration
from pipeline.stream.stream_learner import StreamLearner
from pipeline.stream.timed import learner_for
from tests.stream.reference import softmax


def naive(opinions, y):
    wrong, expected = np.zeros((2, opinions.shape[1], 24))
    for opinion, label in zip(opinions, y, strict=True):
        shares = np.maximum(opinion, 1e-4) / np.maximum(opinion, 1e-4).sum()
        *_, second, best = shares.argsort()
        doubt = 1 - shares[best]
        near = np.array([np.interp(8 * (-np.log(doubt)) ** 0.5, range(24), k) for k in np.eye(24)])
        ratio = near @ ((wrong[best] + 3) / (expected[best] + 3))
        shares *= min(ratio, (1 - 0.1 * (shares[best] - shares[second])) / (doubt + shares[second]))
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
        calibration.record(sums, opinion, 1e-4, classes, float(label))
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


@pytest.mark.parametrize("learner", ["auto", "poster"])
@pytest.mark.parametrize("delay", [500, "500s"])
def test_late_labels_judge_the_answers_as_they_were_given(learner, delay):
    """A class lasts 100 rows. A learner knows it when a label comes, but not when it answers."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20_000, 2)), rng.integers(2, size=200).repeat(100).astype(float)
    model = learner_for(Replay(neurons=10, learner=learner, delay=delay), 2)
    answers = model.advance(model.start(x[0], x[0]), x, y, (np.arange(len(x)) - 499).clip(0))
    assert answers.probabilities[5000:].max(axis=1).mean() < 0.62
    assert len(np.unique(answers.probabilities[5000:, 1])) > 14_900  # the limit makes no ties


def test_the_only_class_so_far_has_a_probability_of_1():
    (learner := OnlineClassifier()).learn_one({"a": 1}, "x")
    assert learner.predict_proba_one({"a": 2}) == {"x": 1}


@pytest.mark.parametrize("delay", [50, "50s"])
def test_a_poster_that_format_2_stored_goes_on_while_rows_wait(delay):
    x, step = np.random.default_rng(0).normal(size=(400, 2)), Replay(learner="poster", delay=delay)
    y, model = 1.0 * (x[:, 0] > 0), learner_for(step, 2)
    state = model.start(x[0], x[0])
    model.advance(state, x[:200], y[:200], (np.arange(200) - 49).clip(0))
    stored = leaves.of(state, learner_state.entries(state))
    del stored["learner.heads.pending"], stored["learner.heads.calibration"]
    old, later = (
        learner_state.restored(step, stored, [], 2, 2),
        (x[200:], y[200:], 1 + np.arange(200)),
    )
    found, expected = (model.advance(each, *later).predictions for each in (old, state))
    np.testing.assert_array_equal(found, expected)
