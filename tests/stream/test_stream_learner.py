"""Laws that every learner obeys."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Replay
from pipeline.stream.stream_learner import StreamLearner
from tests import reference

ROWS = 1500
tasks = st.sampled_from([None, 2, 4])
steps = st.builds(
    lambda layer, **settings: Replay(**layer, **settings),
    st.sampled_from([{"neurons": 5}, {"neurons": 600}, {"neurons": 4, "max_neurons": 60}]),
    learner=st.sampled_from(["auto", "poster"]),
    activation=st.sampled_from(["sigmoid", "relu", "incremental_relu", "rbf"]),
    scaling=st.sampled_from(["running", "range"]),
    delay=st.sampled_from([0, 2, 300]),
)


def replayed(step, classes, x, y, cuts=()):
    learner = StreamLearner(step, classes)
    state, made = learner.start(x[:2].min(axis=0), x[:2].max(axis=0)), []
    for part in zip(np.split(x, cuts), np.split(y.astype(float), cuts), strict=True):
        made.append(learner.advance(state, *part).predictions)
    return np.concatenate(made)


@pytest.mark.slow
@given(steps, tasks, st.sets(st.integers(1, ROWS - 1) | st.just(512), min_size=1, max_size=8))
def test_cuts_change_no_bit(step, classes, cuts):
    x, y = reference.table(ROWS, classes=classes)
    y = np.where(np.arange(ROWS) % 7 == 0, np.nan, y)
    whole = replayed(step, classes, x, y)
    np.testing.assert_array_equal(replayed(step, classes, x, y, sorted(cuts)), whole)


@given(steps, tasks, st.integers(1, 1100))
def test_no_prediction_sees_a_later_row_or_a_label_that_has_not_arrived(step, classes, row):
    x, y = reference.table(ROWS, classes=classes)
    before = replayed(step, classes, x, y)
    end = row + max(step.delay, 1)  # the first row predicted after that label has arrived
    y[row:] = classes if classes else -y[row:]  # a class never seen before
    x[end:] *= 3
    after = replayed(step, classes and classes + 1, x, y)
    np.testing.assert_array_equal(after[:end], before[:end])
    assert not np.array_equal(after[end:], before[end:])


@given(steps, tasks, st.integers(1, 1200))
def test_asking_predicts_each_row_as_if_it_came_next_and_changes_nothing(step, classes, row):
    x, y = reference.table(ROWS, classes=classes)
    x[-1, 0], x[-2, 1], y = np.nan, 1e9, y.astype(float)
    learner = StreamLearner(step, classes)
    state = learner.start(x[:2].min(axis=0), x[:2].max(axis=0))
    learner.advance(state, x[:row], y[:row])
    before, asked = pickle.dumps(state), learner.ask(state, x[row:])
    assert pickle.dumps(state) == before
    for later, tolerance in (row, 0), (ROWS - 2, 1e-3), (ROWS - 1, 1e-3):
        wanted = learner.advance(state.copy(), x[later, None], y[later, None])
        name = "probabilities" if classes else "predictions"
        found = getattr(asked, name)[later - row]
        np.testing.assert_allclose(found, getattr(wanted, name)[0], tolerance, tolerance)


@given(steps, st.sampled_from([2, 5]), st.integers(0, 99))
def test_shuffled_labels_give_chance_accuracy(step, classes, seed):
    x, y = reference.table(4000, classes=classes)
    y = np.random.default_rng(seed).permutation(y)
    guesses = replayed(step, classes, x, y)
    assert (guesses == y)[400:].mean() == pytest.approx(1 / classes, abs=0.035)  # 4 deviations


def test_copies_of_a_state_share_nothing():
    x, y = reference.table(ROWS)
    learner = StreamLearner(Replay(neurons=8, max_neurons=50), None)
    learner.advance(state := learner.start(x[0], x[0]), x, y)
    once, again = (learner.advance(state.copy(), x, y).predictions for _ in range(2))
    np.testing.assert_array_equal(once, again)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-60), (1e12, 1), (0, 1e60)])
def test_the_units_of_inputs_and_target_do_not_matter(offset, unit):
    x, y = reference.table(ROWS)
    usual = replayed(Replay(), None, x, y)
    other = (replayed(Replay(), None, offset + unit * x, offset + unit * y) - offset) / unit
    assert np.std((other - y)[1:]) == pytest.approx(np.std((usual - y)[1:]), rel=0.01)


def test_one_wild_label_is_soon_forgotten_and_a_real_jump_is_followed():
    x, y = reference.table(4000)
    wild, jumped = y.copy(), y + 1e4 * (np.arange(4000) >= 2000)
    wild[2000] = 1e6
    clean, after = (np.std((replayed(Replay(), None, x, t) - y)[2100:]) for t in (y, wild))
    assert after < 1.2 * clean
    assert abs(replayed(Replay(), None, x, jumped) - jumped)[2030:].mean() < 0.01 * 1e4


def test_forty_classes_on_inputs_of_very_different_scales_are_learned():
    rng = np.random.default_rng(0)
    y = rng.integers(40, size=3000)
    x = (rng.normal(size=(40, 12))[y] + 0.3 * rng.normal(size=(3000, 12))) * np.logspace(-6, 9, 12)
    for recent_labels in (True, False):
        assert (replayed(Replay(recent_labels=recent_labels), 40, x, y) == y)[1000:].mean() > 0.97


def test_recent_labels_help_only_when_they_are_on():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(3000, 3)), np.arange(3000) % 12
    assert (replayed(Replay(), 12, x, y) == y).mean() > 0.97
    assert (replayed(Replay(recent_labels=False), 12, x, y) == y).mean() < 0.3


def test_the_grid_head_learns_a_chequerboard_that_the_layer_cannot():
    x = np.random.default_rng(0).uniform(0, 4, (8000, 2))
    y = np.floor(x).sum(axis=1) % 2
    with_grids, without = (
        (replayed(Replay(neurons=16, recent_labels=False, scaling=scaling), 2, x, y) == y)[4000:]
        for scaling in ("running", "none")
    )
    assert with_grids.mean() > 0.85 > 0.75 > without.mean()
