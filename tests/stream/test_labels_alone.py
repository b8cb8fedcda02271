"""The best that the labels alone achieve, on streams for which that is known."""

import numpy as np
import pytest

from pipeline import Replay
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.stream_learner import RowAnswers

ROWS = 6000


def tallied(y, classes, delay=0, guesses=None, cuts=()):
    tally, y = ScoreTally.empty(Replay(delay=delay), classes, 0), y.astype(float)
    guesses = np.zeros(len(y)) if guesses is None else guesses.astype(float)
    for labels, given in zip(np.split(y, cuts), np.split(guesses, cuts), strict=True):
        shares = np.ones((len(labels), classes)) if classes else None
        tally = tally.including(labels, RowAnswers(given, shares), 0.999)
    return tally


@pytest.mark.parametrize("delay", [0, 1000])
def test_a_cycle_with_gaps_is_found_at_any_delay(delay):
    y = np.resize([0.0, 1, 0, 2, 2, 0, 1], ROWS)
    y[np.random.default_rng(0).random(ROWS) < 0.02] = np.nan
    figures = tallied(y, 3, delay).metrics()
    assert figures["no_change_accuracy"] < 0.5
    assert figures["labels_alone_accuracy"] > 0.96


@pytest.mark.parametrize("delay", [0, 5])
def test_random_labels_are_not_flattered(delay):
    y = np.random.default_rng(0).integers(2, size=ROWS)
    assert tallied(y, 2, delay).metrics()["labels_alone_accuracy"] == pytest.approx(0.5, abs=0.02)


def test_a_chain_of_classes_is_followed():
    y = np.cumsum(np.random.default_rng(0).choice([1, 2], ROWS, p=[0.8, 0.2])) % 5
    assert tallied(y, 5).metrics()["labels_alone_accuracy"] == pytest.approx(0.8, abs=0.02)


def test_an_autoregression_leaves_only_its_noise():
    noise, y = np.random.default_rng(0).normal(size=ROWS), np.zeros(ROWS)
    for i in range(1, ROWS):
        y[i] = 0.5 * y[i - 1] + noise[i]
    figures = tallied(100 + y, None).metrics()
    assert min(figures["no_change_rmse"], figures["mean_rmse"]) > 1.1
    assert figures["labels_alone_rmse"] == pytest.approx(noise.std(), rel=0.005)


@pytest.mark.parametrize("classes", [None, 4])
def test_cuts_change_no_bit(classes):
    y = (np.arange(ROWS) + np.random.default_rng(0).integers(2, size=ROWS)) % 4.0
    y[:3] = y[::9] = np.nan
    whole, cut = (tallied(y, classes, 7, cuts=cuts).rules for cuts in ((), (1, 2, 12, 700, 701)))
    np.testing.assert_equal(vars(cut), vars(whole))


def test_renumbered_classes_go_on_as_if_they_had_those_numbers():
    y = np.cumsum(np.random.default_rng(0).choice([0, 1], 900)) % 3
    positions = np.array([2, 0, 1])
    renumbered, wanted = tallied(y, 3), tallied(positions[y], 3)
    renumbered.renumber(positions)
    for name in "history", "votes", "successors":
        np.testing.assert_equal(getattr(renumbered.rules, name), getattr(wanted.rules, name))


def test_the_note_comes_only_when_the_inputs_add_nothing(run, csv):
    rng = np.random.default_rng(0)
    x, cycle = rng.normal(size=(2000, 2)), np.arange(2000) % 3
    for y, noted in (cycle, True), ((x[:, 0] > 0) * 1, False):
        stored = run(csv(x, y), replay=Replay(neurons=4))["replay"]
        assert any("inputs add nothing" in note for note in stored.attrs["notes"]) == noted
        assert (float(stored["labels_alone_accuracy"]) > 0.99) == noted
