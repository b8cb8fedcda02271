"""The grid head replaces its worst grids, at rows that no batch's size can move."""

from copy import deepcopy

import numpy as np
import pytest

from pipeline import Replay
from pipeline.stream.heads import online_grids
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.heads.online_grids import GridHead
from pipeline.stream.stream_learner import StreamLearner
from tests import reference
from tests.stream.test_stream_learner import replayed


@pytest.mark.parametrize("inputs", [1, 3, 40])
def test_the_worst_grids_give_way_to_changed_copies_of_the_best_and_to_blind_ones(inputs):
    rng, head = np.random.default_rng(0), GridHead.start(Replay(), inputs, 2)
    head.gains[:], head.cells[:] = np.linspace(0.1, 4, 256), 0.5
    before, z = deepcopy(head), rng.normal(size=(256, inputs)) * (np.arange(inputs) == 0)
    head.renew(z, rng)
    for name, array in vars(head).items():
        np.testing.assert_array_equal(array[32:], getattr(before, name)[32:])
    assert not head.cells[:32].any()
    np.testing.assert_array_equal(head.gains, before.gains)
    for sources, slopes in zip(head.sources[:16], head.slopes[:16], strict=True):
        near = [changed for changed in slopes != before.slopes[-64:] if changed.sum() == 1]
        # Only the first input varies, so any new cut is of that.
        assert any(not sources[changed & (slopes > 0)].any() for changed in near)
    assert (head.slopes[:, 0] > 0).all()
    assert (np.diff(np.sign(head.slopes)) <= 0).all()
    assert set(head.sources[16:32][head.slopes[16:32] > 0]) >= set(range(min(inputs, 3)))


def test_cuts_change_no_bit_of_a_renewal(monkeypatch):
    x, y = reference.table(1100, classes=3)
    step = Replay(neurons=5, activation="incremental_relu", delay=40)
    unrenewed = replayed(step, 3, x, y)
    monkeypatch.setattr(online_grids, "RENEWAL_ROWS", 512)
    whole = replayed(step, 3, x, y)
    np.testing.assert_array_equal(replayed(step, 3, x, y, [511, 512, 513, 1030]), whole)
    np.testing.assert_array_equal(whole[:512], unrenewed[:512])
    assert (whole[512:] != unrenewed[512:]).any()


def test_renewal_finds_the_two_inputs_that_matter_among_ten(monkeypatch):
    x = np.random.default_rng(0).normal(size=(25_000, 10))
    y = np.sin(3 * x[:, 0]) * np.sin(2 * x[:, 1]) > 0
    step = Replay(neurons=5, recent_labels=False, delay=100)
    renewed = (replayed(step, 2, x, y) == y)[-4000:].mean()
    monkeypatch.setattr(online_grids, "RENEWAL_ROWS", 2**20)
    assert renewed > (replayed(step, 2, x, y) == y)[-4000:].mean() + 0.05


@pytest.mark.parametrize("leader", range(7))
def test_grids_are_renewed_only_while_they_lead(leader):
    rng, bank = np.random.default_rng(0), HeadBank.start(Replay(), 3, 10, 2)
    bank.contest.losses[:7], before = np.arange(7) != leader, bank.grids.slopes.copy()
    bank.renew_grids(rng.normal(size=(256, 3)), rng)
    assert (bank.grids.slopes != before).any() == (bank.names()[leader] == "grids")


def test_rows_without_labels_cost_no_grid(monkeypatch):
    monkeypatch.setattr(online_grids, "RENEWAL_ROWS", 512)
    (x, y), learner = reference.table(1100, classes=3), StreamLearner(Replay(neurons=5), 3)
    learner.advance(state := learner.start(x[0], x[0]), x[:200], y[:200].astype(float))
    before = state.heads.grids.cells.copy()
    learner.advance(state, x[200:], np.full(900, np.nan))
    np.testing.assert_array_equal(state.heads.grids.cells, before)
