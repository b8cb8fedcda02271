"""Replays of exports that overlap, gain labels and gaps, and hold wild values."""

import numpy as np
import pytest

from pipeline import InputError, Replay

pytestmark = pytest.mark.slow


@pytest.fixture
def rows():
    x = np.random.default_rng(0).normal(size=(1200, 3))
    return x, x @ [1.0, 2, 3]


@pytest.mark.parametrize("delay", [0, 5])
def test_a_late_label_is_learned_once(run, csv, rows, tmp_path, delay):
    def night(part, labels, earlier):
        start_from = None if earlier is None else tmp_path / f"result{earlier}.zarr"
        step = Replay(neurons=8, delay=delay, start_from=start_from)
        return run(csv(x[part], labels[part]), replay=step)["replay"]

    def learned(step):
        state = step["state"]
        sizes = [(name, np.prod(shape)) for name, t, shape in state.attrs["leaves"] if t == "int64"]
        place = [name for name, _ in sizes].index("learner.heads.recent.count")
        return int(state["int64"][int(sum(size for _, size in sizes[:place]))]) + max(delay - 1, 0)

    x, y = rows
    early = y.copy()
    early[[450, 520, 599]] = np.nan
    first = night(slice(600), early, None)
    labelled = night(slice(500, 600), y, 0)
    assert labelled["new_rows"] == 0
    third = night(slice(400, 700), y, 1)
    assert (third["new_rows"], learned(third)) == (100, 700)
    assert third["scored_rows"] == first["scored_rows"] + 100
    assert third["new_rmse"] < 0.1 * y.std()
    with pytest.raises(InputError, match="already learned these 200 rows"):
        night(slice(440, 640), y, 2)


def test_gaps_that_first_come_on_a_later_night_are_learned_from(run, csv, rows, tmp_path):
    x, y = rows
    x[600:, 2][x[600:, 2] > 0.7] = np.nan
    run(csv(x[:600], y[:600]), replay=Replay(neurons=8))
    step = Replay(neurons=8, start_from=tmp_path / "result0.zarr")
    later = run(csv(x[600:], y[600:]), replay=step)["replay"]
    whole = run(csv(x, y), replay=Replay(neurons=8))["replay"]
    assert float(later["r2"]) == pytest.approx(float(whole["r2"]), abs=0.02)
    assert "first gaps in x2" in later.attrs["notes"][0]


@pytest.mark.parametrize("scaling", ["running", "range"])
def test_a_wild_first_label_and_a_wild_input_are_named_and_survived(run, csv, rows, scaling):
    x, y = rows
    y[0] = x[40, 1] = 1e30
    step = Replay(neurons=8, scaling=scaling, warm_up=100, partition_rows=500)
    stored = run(csv(x, y), replay=step)["replay"]
    assert stored["r2"] > 0.95
    named = [note.partition(" is ")[0] for note in stored.attrs["notes"]]
    assert named == ["In row 1, 'y'", "In row 41, 'x1'"]
