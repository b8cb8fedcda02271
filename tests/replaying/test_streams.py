"""Drift, the adaptive layer, sweeps of replays, and the real streams."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from river import naive_bayes
from scipy import stats

from pipeline import Data, InputError, Replay, Sweep
from pipeline.cluster.launch import Cluster
from pipeline.data.table import Table
from pipeline.replaying import chains
from tests import reference


def accuracy(step, y, start, stop):
    return np.mean(step["prediction"].values[start:stop] == y[start:stop])


@pytest.mark.slow
@pytest.mark.parametrize("change_rows", [1, 3000])
def test_the_default_learner_recovers_from_drift_and_marks_it(run, csv, change_rows):
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(24_000, 4)), np.arange(24_000)
    changed = rows - 10_000 >= change_rows * rng.random(24_000)
    y = np.where(changed, x[:, 2] * x[:, 3] > 0, x[:, 0] + x[:, 1] > 0) ^ (
        rng.random(24_000) < 0.05
    )
    stored = run(csv(x, y), replay=Replay(predictions=True))["replay"]
    before, middle = accuracy(stored, y, 7000, 10_000), 10_000 + change_rows // 2
    assert accuracy(stored, y, middle, middle + 200) < before - 0.15
    # The second concept is the harder, so the yardstick is a learner that never saw the first.
    start = 10_000 + change_rows
    fresh = run(csv(x[start:], y[start:]), replay=Replay(window=3000))["replay"]
    assert accuracy(stored, y, 21_000, 24_000) > fresh["window_accuracy"][-1] - 0.01 > 0.85
    assert 9900 <= stored["drift_row"][0] < middle + 50  # drifts are found in blocks of 50
    assert stored["drift_row"][-1] < 10_000 + change_rows + 50


def test_recovery_is_counted_to_where_the_loss_is_back(run, csv):
    class Sign:
        def predict_one(self, x):
            return int(x["x0"] > 0)

        def learn_one(self, x, y):
            pass

    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(60_000, 1)), np.arange(60_000)
    wrong = np.where((abs(rows - 21_000) < 1000) | (rows >= 50_000), 0.5, 0.1)
    y = (x[:, 0] > 0) ^ (rng.random(60_000) < wrong)
    stored = run(csv(x, y), replay=Replay(learner=Sign()))["replay"]
    np.testing.assert_allclose(stored["drift_row"], [20_000, 50_000], atol=100)
    assert 2000 <= stored["recovery_rows"][0] <= 2600
    assert np.isnan(stored["recovery_rows"][1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "best"), [("sea", 0.9), ("sea-gradual", 0.9), ("hyperplane", 0.95)]
)
def test_the_catalogs_drifting_streams_defeat_a_fixed_rule_but_not_the_learner(run, name, best):
    tree = run(name, auto=Replay(window=5000), fixed=Replay(learner="poster", rate=1e-6))
    assert tree.attrs["data"]["synthetic"]
    assert float(tree["fixed/accuracy"]) < best - 0.04
    settled = tree["auto/window_accuracy"].sel(rows_seen=[44_000, 69_000, 94_000], method="nearest")
    np.testing.assert_allclose(settled, best, atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hyperplane", "susy-synthetic", "curved"])
def test_sixteen_neurons_grow_to_within_a_point_of_the_best_fixed_size(run, csv, name):
    data = csv(*reference.table(40_000, classes=4)) if name == "curved" else Data(name, rows=40_000)
    step = Replay(neurons=16, recent_labels=False, window=10_000)
    if name == "curved":  # without the grid head, which would make up for a small layer
        step = replace(step, scaling="range")
    sweep = Sweep(step, {"neurons": [16, 64, 256, 512]})
    tree = run(data, fixed=sweep, grown=replace(step, max_neurons=512))
    fixed, grown = tree["fixed/window_accuracy"][..., -1], tree["grown"]
    assert grown["window_accuracy"][-1] > fixed.max() - 0.01
    sizes = 16 + (grown["added_neurons"] - grown["pruned_neurons"]).cumsum()
    assert sizes[-1] == grown["model/dense"].sizes["neuron"] == grown["kept_neurons"]
    assert sizes.max() <= 512
    if name == "curved":
        assert fixed.sel(neurons=16) < fixed.max() - 0.05


def test_neurons_that_do_not_help_are_pruned(run, csv):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9000, 3))
    step = Replay(neurons=400, max_neurons=400)
    assert run(csv(x, x[:, 0] + rng.normal(size=9000)), replay=step)["replay/kept_neurons"] < 100


@pytest.mark.slow
def test_a_sweep_gives_what_its_replays_give_on_any_cluster(run, csv):
    path = csv(*reference.table(1500, classes=3))
    learners = {"auto": {}, "poster": {"learner": "poster", "inputs": [0, 3]}}
    grid = {"model": learners, "delay": [0, 9]}
    tree = run(
        path,
        sweep=Sweep(Replay(neurons=20, partition_rows=400), grid, repetitions=3),
        alone=Replay(neurons=20, learner="poster", inputs=[0, 3], delay=9, seed=2),
    )
    sweep = tree["sweep"].dataset
    cell = sweep.sel(model="poster", delay=9, repetition=2)
    for name in ("accuracy", "log_loss", "majority_accuracy", "faded_accuracy"):
        np.testing.assert_array_equal(cell[name], tree["alone"][name])
    seeds = sweep["accuracy"].sel(model="auto", delay=0).values
    interval = sweep["interval"].sel(
        model="auto", delay=0, figure="accuracy", bound=["low", "high"]
    )
    np.testing.assert_allclose(interval, stats.t.interval(0.95, 2, seeds.mean(), stats.sem(seeds)))

    with Cluster("cpu", workers=1, dashboard="0").connected() as one:
        again = run(path, on=one, sweep=Sweep(Replay(neurons=20), grid, repetitions=3))["sweep"]
    for name in ("accuracy", "log_loss", "window_accuracy"):
        xr.testing.assert_equal(again[name], sweep[name])


def test_a_sweep_reads_the_data_once_on_each_worker(run, csv, client):
    def count_reads():
        read, chains.reads = Table.read, []
        Table.read = lambda table, rows: chains.reads.append(len(rows)) or read(table, rows)
        chains.restore = lambda: setattr(Table, "read", read)

    client.run(count_reads)
    try:
        sweep = Sweep(Replay(), {"neurons": [100, 200, 300]}, repetitions=2)
        run(Data("sea", rows=20_000), sweep=sweep)
    finally:
        reads = client.run(lambda: chains.restore() or sum(chains.reads))
    assert list(reads.values()) == [20_000, 20_000]


def test_a_sweep_whose_learners_do_not_fit_together_is_refused(run):
    sweep = Sweep(Replay(delay=400_000), {}, repetitions=2000)  # each takes under 300 MiB
    with pytest.raises(InputError, match="split the sweep"):
        run(Data("sea", rows=500_000), sweep=sweep)


def test_a_sweep_sets_a_users_learner_beside_ours_and_scores_no_diverged_one(run, csv):
    x, y = reference.table(500, classes=2)
    learners = {"ours": {}, "theirs": {"learner": naive_bayes.GaussianNB()}}
    quoted = {"table0.csv": {"a paper": 0.5}, "susy": {"another": 0.6}}
    sweep = Sweep(
        Replay(), {"model": learners}, plots=[("rows_seen", "cumulative_accuracy")], quoted=quoted
    )
    tree = run(csv(x, y), sweep=sweep)
    assert (tree["sweep/accuracy"] > 0.6).all()
    assert tree["sweep/quoted_accuracy"].to_series().to_dict() == {"a paper": 0.5}
    assert tree.attrs["settings"]["steps"]["sweep"]["grid"]["model"]["theirs"] == {
        "learner": "GaussianNB"
    }

    rates = Sweep(Replay(learner="poster"), {"rate": [5, 0.001]})
    stored = run(csv(*reference.table(500)), sweep=rates)["sweep"]
    assert stored["rmse"].isnull().values.ravel().tolist() == [True, False]
    assert stored["diverged_at"].isnull().values.ravel().tolist() == [False, True]
    assert "In 1 of 2 replays: The learner diverged" in stored.attrs["notes"][0]
    with pytest.raises(InputError, match="Run that point as a Replay"):
        Sweep(Replay(predictions=True), {"neurons": [5]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "seeds", "goal"),
    [("electricity", 5, 0.92), ("susy-sample", 5, 0.77), ("covertype", 1, 0.955)],
)
def test_the_defaults_reach_their_goals_on_real_streams(run, real_data, name, seeds, goal):
    tree = run(name, data_dir=real_data, sweep=Sweep(Replay(), {}, repetitions=seeds))
    assert tree["sweep/accuracy"].mean() >= goal
