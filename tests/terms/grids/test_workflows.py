"""A workflow's grids respect its weights and its split, and are stored as they were tested."""

import itertools
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.metrics import log_loss

from pipeline import Data, Fit, StoredModel, Sweep
from pipeline.cluster.launch import Cluster
from pipeline.data.needs import Need
from pipeline.fitting.fit import fits
from pipeline.system.in_process import InProcess
from pipeline.terms import learner
from tests.terms.grids.tables import mixed, rmse, stairs
from tests.terms.in_process import blocks, fitted, trained

gridded = partial(Fit, neurons=30, weights="gaussian", grids=40)
X, Y = stairs(2000)
NEW, TRUTH = stairs(1000, seed=1, noise=0)


@pytest.fixture
def written(tmp_path):
    numbers = itertools.count()

    def written(table, **roles):
        table.to_parquet(path := tmp_path / f"table{next(numbers)}.parquet", index=False)
        return Data(path, target="y", **roles)

    return written


def predicted(step, x, y, weight=None):
    return trained(step, x, y, weight=weight).scores(NEW.to_numpy())[:, 0]


def grids_of(step):
    return step["model/grids"].to_dataset(inherit=False)


@pytest.mark.parametrize("nonsense", [-50, 1e30])
def test_rows_of_weight_zero_have_no_say(nonsense):
    weight = np.arange(len(Y)) % 3
    expected = predicted(gridded(), X, Y, weight)
    found = predicted(gridded(), X, np.where(weight, Y, nonsense), weight)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert rmse(found, TRUTH) < 0.35


def test_random_rows_are_held_back_if_only_the_latest_weigh_anything():
    weight = np.arange(len(Y)) >= 1650
    model = trained(gridded(test_rows=200), X, Y, weight=weight)
    assert rmse(model.scores(NEW.to_numpy()), TRUTH) < 0.8 * TRUTH.std()


@pytest.mark.parametrize("unit", [1e-40, 1e40])
def test_sample_weights_give_the_weighted_mean(unit):
    x, y = stairs(12_000)  # enough for the penalty to shrink little
    heavy = np.arange(len(y)) % 2 == 0
    found = predicted(gridded(), x, np.where(heavy, y, -y), unit * np.where(heavy, 9, 1))
    assert found @ TRUTH / (TRUTH @ TRUTH) == pytest.approx(0.9 - 0.1, abs=0.05)


@pytest.mark.slow
def test_no_test_row_informs_the_model(run, written):
    table, other = mixed(1500), mixed(1500, seed=5)
    other = other.assign(b=other.b * 50, y=-other.y, town=other.town.replace("t0", "new"))
    changed = pd.concat([table[:1000], other[1000:]])
    first, second = (run(written(t), fit=gridded(test_rows=500))["fit"] for t in (table, changed))
    xr.testing.assert_equal(grids_of(first), grids_of(second))


@pytest.mark.slow
def test_a_number_that_only_identifies_a_group_does_little_harm(run, written):
    rng = np.random.default_rng(0)
    group, (x, y) = rng.integers(200, size=3000), stairs(3000)
    table = x.assign(d=rng.random(200)[group], y=y + rng.normal(0, 2, 200)[group], group=group)
    fit = run(written(table, groups="group"), fit=gridded(grids="auto"))["fit"]
    # Giving a new group the effect of the one with the nearest `d` would do worse than the mean.
    assert fit["rmse"] < fit["mean_rmse"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_every_way_to_predict_gives_what_was_tested(run, written, commands, tmp_path, classes):
    table = mixed(2000, classes=classes)
    table.loc[1990:, "town"], table.loc[1980:1995, "b"] = "new", np.nan
    fit, test = run(written(table), fit=gridded(test_rows=500))["fit"], table[1500:]
    assert fit["kept_grids"] == 40
    model = pickle.loads(pickle.dumps(StoredModel(tmp_path / "result0.zarr")))
    rows = written(test[test.columns[::-1]]).source
    status, _, err = commands("predict", "result0.zarr", "--data", rows, "--out", "new.csv")
    assert status == 0, err
    answers = pd.read_csv("new.csv")["prediction"], model.predict(test)
    if not classes:
        assert [rmse(a, test.y) for a in answers] == pytest.approx([float(fit["rmse"])] * 2, 1e-5)
        return
    assert [np.mean(a == test.y.to_numpy()) for a in answers] == [float(fit["accuracy"])] * 2
    expected = float(fit["log_loss"])
    assert log_loss(test.y, model.predict_proba(test)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "rows"), [(None, 100_000), (3, 24_000)], ids=["shards", "chains"]
)
def test_the_number_of_workers_changes_no_bit(run, csv, classes, rows):
    x, y = stairs(rows, noise=1)
    y, step = np.digitize(y, [1, 3]) if classes else y, gridded(grids=12, refit=False)
    file = csv(x, y)
    two = run(file, fit=step)["fit"]
    with Cluster("cpu", workers=1, dashboard="0").connected() as alone:
        xr.testing.assert_equal(grids_of(run(file, on=alone, fit=step)["fit"]), grids_of(two))
    here = trained(step, x, y, classes).terms["grids"]
    np.testing.assert_array_equal(here.beta, two["model/grids/beta"])


@pytest.mark.slow
def test_a_short_time_budget_gives_fewer_grids_and_a_sound_model(run, written):
    x, y = stairs(20_000)
    fit = run(written(x.assign(y=y)), fit=Fit(grids=10_000, time_budget=3))["fit"]
    assert 0 < fit["kept_grids"] < 5000
    assert fit["rmse"] < 0.5


def test_a_default_fit_with_a_time_budget_gets_grids():
    fit = fitted(Fit(time_budget=1), X, Y)
    assert fit["kept_grids"] > 0
    assert fit["rmse"] < 0.5


@pytest.mark.slow
def test_a_sweep_over_grids_gives_what_each_fit_gives_alone(run, written):
    sweep = Sweep(gridded(test_rows=500), {"grids": [0, 20], "neurons": [5, 30]}, repetitions=1)
    alone = gridded(test_rows=500, grids=20, neurons=5)
    tree = run(written(X.assign(y=Y)), sweep=sweep, alone=alone)
    errors = tree["sweep/rmse"].squeeze("repetition")
    assert errors.sel(grids=20).max() < errors.sel(grids=0).min() / 1.5
    assert float(errors.sel(grids=20, neurons=5)) == pytest.approx(float(tree["alone/rmse"]), 1e-3)


@pytest.mark.parametrize(
    ("asked", "terms"), [({}, {"grids"}), ({"neurons": 20}, {"dense", "grids"})]
)
def test_grids_that_outdo_the_layer_leave_no_dense_term_unless_it_was_sized(asked, terms):
    x = np.random.default_rng(0).integers(100, size=(1500, 3)).astype(float)
    fit = fitted(Fit(test_rows=300, **asked), x, 3 * (x[:, 0] % 2) + x[:, 1] / 30)
    assert {"dense", "grids"} & set(fit["model"].children) == terms
    assert fit["kept_neurons"] == asked.get("neurons", 0)
    assert any("no more on a dense" in why for why in fit.attrs["reasons"]) == (not asked)
    assert fit["rmse"] < 0.6  # a dense layer misses the comb, whose deviation is 1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(30_000, 4, None), (4000, 300, None), (4000, 4, 40)]
)
def test_the_projected_memory_is_above_the_peak(rows, columns, classes):
    x = np.random.default_rng(0).random((rows, columns))
    y = np.sin(40 * x[:, 0] * x[:, 1])
    y, step = y.argsort().argsort() * classes // rows if classes else y, gridded(grids=16)
    raw = blocks(step, x, y, classes=classes)
    predicted(gridded(grids=4), X, Y)  # compiles the loops
    tracemalloc.start()
    next(fits(InProcess(), [step], raw))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    need = Need(sum(cost.memory.matrices for cost in learner.costs(step, raw).values()), "")
    assert peak < need.total(raw.problem.table) - Need(0, "").total()
