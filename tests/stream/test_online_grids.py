"""The grid head replaces its worst grids, at rows that no batch's size can move."""

from copy import deepcopy

import numpy as np
import pytest

from pipeline import Replay
from pipeline.stream.heads import online_grids
from pipeline.stream.heads.online_grids import GridHead
from pipeline.stream.stream_learner import StreamLearner
from tests import reference
from tests.stream.test_stream_learner import replayed


@pytest.mark.parametrize("inputs", [1, 3, 40])
def test_the_worst_grids_become_empty_copies_of_the_best_with_one_cut_changed(inputs):
    rng, head = np.random.default_rng(0), GridHead.start(Replay(), inputs, 2)
    head.gains[:], head.cells[:] = np.linspace(0.1, 4, 256), 0.5
    before, z = deepcopy(head), rng.normal(size=(256, inputs)) * (np.arange(inputs) == 0)
    head.renew(z, rng)
    for name, array in vars(head).items():
        np.testing.assert_array_equal(array[48:], getattr(before, name)[48:])
    assert not head.cells[:48].any()
    for sources, slopes in zip(head.sources[:48], head.slopes[:48], strict=True):
        near = [changed for changed in slopes != before.slopes[-64:] if changed.sum() == 1]
        # Only the first input varies, so any new cut is of that.
        assert any(not sources[changed & (slopes > 0)].any() for changed in near)
        assert slopes[0] > 0
        assert (np.diff(np.sign(slopes)) <= 0).all()


def test_cuts_change_no_bit_of_a_renewal(monkeypatch):
    x, y = reference.table(1100, classes=3)
    step = Replay(neurons=5, activation="incremental_relu", delay=40)
    unrenewed = replayed(step, 3, x, y)
    monkeypatch.setattr(online_grids, "RENEWAL_ROWS", 512)
    whole = replayed(step, 3, x, y)
    np.testing.assert_array_equal(replayed(step, 3, x, y, [511, 512, 513, 1030]), whole)
    np.testing.assert_array_equal(whole[:512], unrenewed[:512])
    assert (whole[512:] != unrenewed[512:]).any()


def test_rows_without_labels_cost_no_grid(monkeypatch):
    monkeypatch.setattr(online_grids, "RENEWAL_ROWS", 512)
    (x, y), learner = reference.table(1100, classes=3), StreamLearner(Replay(neurons=5), 3)
    learner.advance(state := learner.start(x[0], x[0]), x[:200], y[:200].astype(float))
    before = state.heads.grids.cells.copy()
    learner.advance(state, x[200:], np.full(900, np.nan))
    np.testing.assert_array_equal(state.heads.grids.cells, before)
