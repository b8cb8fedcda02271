"""A learner whose labels arrive after a duration, against naive ones and delays in rows."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from pipeline import InputError, Replay
from pipeline.stream.clock import Clock
from pipeline.stream.stream_learner import StreamLearner
from pipeline.stream.timed import TimedLearner
from tests import reference

EDGES = np.zeros(3), np.ones(3)


def stream(rows, classes):
    x, y = reference.table(rows, classes=classes)
    y = y.astype(float)
    y[::9] = np.nan
    return x[:, :3].copy(), y


def wandering(rows):
    """Each label is close to the one before, so every answer leans on the newest."""
    return stream(rows, None)[0], np.random.default_rng(2).normal(size=rows).cumsum()


def bursts(rows):
    """Some rows share a time, and some gaps are longer than the delay."""
    return np.random.default_rng(1).choice([0, 0, 1, 2, 3, 40], rows).cumsum().astype(float)


def replayed(step, classes, x, y, times, cuts=()):
    learner, clock, parts = TimedLearner(step, classes), Clock(), []
    state = learner.start(*EDGES)
    for start, stop in pairwise([0, *cuts, len(x)]):
        due = clock.due(times[start:stop], step.duration)
        answers = learner.advance(state, x[start:stop], y[start:stop], due)
        clock = clock.including(times[start:stop], due, np.array([stop - 1]))
        parts.append(answers.probabilities if classes else answers.predictions)
    return np.concatenate(parts), state, clock


@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize(
    ("rows", "settings"),
    [(0, {}), (2, {}), (7, {"learner": "poster"}), (300, {"max_neurons": 30})],
)
def test_with_even_times_it_is_a_delay_in_rows(classes, rows, settings):
    (x, y), step = stream(1400, classes), Replay(neurons=9, delay=rows, **settings)
    learner, times = StreamLearner(step, classes), 1.7e9 + np.arange(1400) / 10
    answers = learner.advance(learner.start(*EDGES), x, y)
    found, *_ = replayed(replace(step, delay=f"{rows}00ms"), classes, x, y, times)
    np.testing.assert_array_equal(found, answers.probabilities if classes else answers.predictions)


@pytest.mark.parametrize("classes", [None, 3])
def test_batches_change_no_bit(classes):
    step, rows = (
        Replay(neurons=9, max_neurons=20, delay="10s"),
        (*stream(900, classes), bursts(900)),
    )
    whole, *_ = replayed(step, classes, *rows)
    cut, *_ = replayed(step, classes, *rows, cuts=[*range(1, 70), 256, 700])
    np.testing.assert_array_equal(cut, whole)


def test_a_label_counts_from_when_it_is_due_and_no_sooner():
    (x, y), times, step = wandering(200), bursts(200), Replay(neurons=9, delay="10s")
    plain, *_ = replayed(step, None, x, y, times)
    for row in range(100, 112):
        changed, *_ = replayed(step, None, x, y + (np.arange(200) == row), times)
        first = np.argmax((changed != plain) & ~np.isnan(plain))
        due = np.argmax(times >= times[row] + 10)
        is_newest = times[row + 1] + 10 > times[due]  # else `last label` may hide it for a while
        assert first == due if is_newest else first >= due


def test_each_head_is_judged_by_what_it_said_when_the_row_was_asked():
    (x, y), times = stream(400, None), bursts(400)
    y = np.r_[0, 1, np.random.default_rng(0).random(398)]  # so that each is its own code
    _, state, clock = replayed(Replay(neurons=9, delay="10s"), None, x, y, times)
    loss = 0.0
    for row in range(400 - len(clock.waiting)):
        arrived = y[times + 10 <= times[row]]
        loss = 0.999 * loss + ((arrived[-1] if len(arrived) else 0) - y[row]) ** 2
    losses = dict(zip(state.heads.names(), state.heads.contest.losses, strict=True))
    assert losses["last label"] == pytest.approx(loss)


def test_asking_releases_the_labels_that_are_due_by_each_rows_time():
    (x, y), step = wandering(301), Replay(neurons=9, delay="10s", precision="float64")
    times, later = np.arange(300.0), 299 + np.array([50, 0, 3, 1, 3, 10.0])
    _, state, clock = replayed(step, None, x[:-1], y[:-1], times)
    asked = TimedLearner(step, None).ask(state, x[[-1] * 6], clock.due_if_next(later, 10))
    longer = [replayed(step, None, x, y, np.append(times, time))[0][-1] for time in later]
    assert len(set(longer)) >= 4
    np.testing.assert_allclose(asked.predictions, longer, 1e-12)


@pytest.mark.parametrize(("text", "seconds"), [("6h", 21_600), ("1d 12h", 129_600), ("1.5min", 90)])
def test_a_duration_is_read(text, seconds):
    assert Replay(delay=text).duration == seconds


@pytest.mark.parametrize("text", ["", "6", "-6h", "1M", "h", "6h!"])
def test_other_text_is_refused(text):
    with pytest.raises(InputError, match="a duration such as"):
        Replay(delay=text)
