"""Fits on the cluster, read back from the store and compared with naive float64 references."""

import numpy as np
import pytest
import xarray as xr
from sklearn import metrics

from benchmarks.stores import results
from pipeline import Data, Fit, InputError, Replay
from pipeline.cluster.launch import Cluster
from pipeline.numerics.seeds import generator
from pipeline.store import model_groups
from tests import reference
from tests.steps import plain_fit

ROWS, TRAIN = 14_000, 13_000  # four blocks, one of them shared with the test rows
SMALL = {"neurons": 40, "test_rows": ROWS - TRAIN}


def targets(y, classes):
    return np.eye(classes)[y] if classes else y[:, None]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 2, 5])
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-8), ("float32", 2e-3)])
def test_exact_is_ridge_regression(run, csv, classes, precision, tolerance):
    x, y = reference.table(ROWS, classes=classes)
    fit = run(csv(x, y), fit=plain_fit(precision=precision, penalty=0.5, **SMALL))["fit"]
    np.testing.assert_allclose(fit["model/dense/input_mean"], x[:TRAIN].mean(axis=0))
    np.testing.assert_allclose(fit["model/dense/input_scale"], x[:TRAIN].std(axis=0))
    h, goal = reference.hidden(fit, x), targets(y, classes)
    beta, intercept = reference.ridge(h[:TRAIN], goal[:TRAIN], 0.5)
    expected = h @ beta + intercept
    np.testing.assert_allclose(reference.predict(fit, x), expected, atol=tolerance * goal.std())


@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-7), ("float32", 2e-3)])
def test_the_slides_solver_is_halkos_with_the_same_omega(run, csv, classes, precision, tolerance):
    x, y = reference.table(ROWS, classes=classes)
    step = plain_fit(solver="halko", rank=15, oversampling=5, precision=precision, seed=3, **SMALL)
    fit = run(csv(x, y), fit=step)["fit"]
    h, goal = reference.hidden(fit, x), targets(y, classes)
    omega = generator(3, "sketch").standard_normal((20, 44)).T
    values, beta, intercept = reference.halko(
        h[:TRAIN], goal[:TRAIN], omega, 15, float(fit["penalty"])
    )
    np.testing.assert_allclose(fit["singular_value"], values, rtol=tolerance)
    expected = h @ beta + intercept
    np.testing.assert_allclose(reference.predict(fit, x), expected, atol=tolerance * goal.std())
    assert fit.attrs["leave_one_out"].startswith("approximate")


@pytest.mark.parametrize("solver", ["exact", "compressive", "halko"])  # at full rank, all are exact
@pytest.mark.parametrize("classes", [None, 3])
def test_the_penalty_minimises_the_error_of_refitting_without_each_row(run, csv, solver, classes):
    x, y = reference.table(90, classes=classes)
    fit = run(
        csv(x, y), fit=plain_fit(neurons=12, solver=solver, precision="float64", test_rows=10)
    )["fit"]
    h, goal = reference.hidden(fit, x[:80]), targets(y[:80], classes)
    goal = goal if classes else goal / goal.std()
    curve = fit["loo_error"].sel(tried_penalty=slice(1e-5, None))[::4]
    refitted = [reference.leave_one_out(h, goal, p) for p in curve["tried_penalty"].values]
    np.testing.assert_allclose(curve, refitted, rtol=1e-6)
    assert fit["penalty"] == fit["loo_error"].idxmin()


def test_leave_one_out_on_a_sample_is_close_to_that_on_all_rows(run, csv):
    tree = run(
        csv(*reference.table(ROWS)),
        whole=plain_fit(**SMALL),
        part=plain_fit(loo_rows=2000, **SMALL),
    )
    np.testing.assert_allclose(tree["part/loo_error"], tree["whole/loo_error"], rtol=0.005)
    assert "a sample of 2000" in tree["part"].attrs["leave_one_out"]
    assert "all 13000" in tree["whole"].attrs["leave_one_out"]


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 2, 4])
def test_scores_are_those_of_the_stored_model(run, csv, classes):
    x, y = reference.table(ROWS, classes=classes)
    fit = run(csv(x, y), fit=Fit(neurons=40, grids=0, precision="float64", test_rows=9000))["fit"]
    outputs, y = reference.predict(fit, x[-9000:]), y[-9000:]
    if classes is None:
        assert float(fit["rmse"]) == pytest.approx(metrics.root_mean_squared_error(y, outputs))
        assert float(fit["r2"]) == pytest.approx(metrics.r2_score(y, outputs))
        return
    np.testing.assert_array_equal(fit["confusion"], metrics.confusion_matrix(y, outputs.argmax(1)))
    assert float(fit["accuracy"]) == metrics.accuracy_score(y, outputs.argmax(1))
    if classes == 2:
        assert float(fit["auc"]) == pytest.approx(metrics.roc_auc_score(y, outputs[:, 1]), abs=1e-6)


@pytest.mark.slow
def test_test_rows_inform_nothing(run, csv):
    x, y = reference.table(ROWS)
    first = run(csv(x, y), fit=Fit(**SMALL))["fit"]
    x[TRAIN:], y[TRAIN:] = 1e6 * x[TRAIN:], -y[TRAIN:]
    second = run(csv(x, y), fit=Fit(**SMALL))["fit"]
    models = [model_groups.of_step(fit) for fit in (first, second)]
    assert models[0].keys() == models[1].keys() >= {"", "dense", "intervals"}
    for path, group in models[0].items():  # the coverage is that of the test rows
        xr.testing.assert_equal(
            *(g.drop_vars("coverage", errors="ignore") for g in (group, models[1][path]))
        )
    xr.testing.assert_equal(first["loo_error"], second["loo_error"])
    assert second["rmse"] > first["rmse"]


@pytest.mark.slow
def test_the_number_of_workers_changes_no_bit(run, csv):
    file = csv(*reference.table(15_000, classes=2))
    steps = {
        "exact": Fit(neurons=100),
        "preconditioned": plain_fit(neurons=100, solver="preconditioned"),
        "compressive": plain_fit(neurons=100, solver="compressive", rank=20),
        "replay": Replay(partition_rows=4000, predictions=True),
    }
    with Cluster("cpu", workers=1, dashboard="0").connected() as alone:
        one = run(file, on=alone, **steps)
    two = run(file, **steps)
    assert [len(tree.attrs["hardware"]) for tree in (one, two)] == [1, 2]
    xr.testing.assert_identical(results(one), results(two))


@pytest.mark.slow
def test_the_layer_beats_a_linear_model_on_the_synthetic_set(run):
    data = Data("susy-synthetic", rows=40_000)
    tree = run(data, linear=Fit(neurons=0), elm=Fit(neurons=300, weights="ternary"))
    assert tree["elm/auc"] > tree["linear/auc"] + 0.05
    assert tree.attrs["data"]["synthetic"]


@pytest.mark.slow
def test_float32_says_when_it_limits_the_model(run, csv):
    x = np.random.default_rng(0).standard_normal((3000, 2))
    smooth = run(csv(x, np.sin(x[:, 0]) * x[:, 1]), fit=plain_fit(neurons=200))["fit"]
    assert "precision=float64" in smooth.attrs["notes"][0]
    assert run(csv(*reference.table(3000)), fit=plain_fit(neurons=20))["fit"].attrs["notes"] == []


def test_a_fit_too_large_for_a_worker_is_refused_at_once(run, csv):
    with pytest.raises(InputError, match=r"'fit' needs about .* Lower neurons"):
        run(csv(*reference.table(50)), fit=plain_fit(neurons=500_000))


def test_tasks_are_named_after_step_and_pass(run, csv, client):
    run(csv(*reference.table(ROWS)), named=plain_fit(**SMALL))
    stream = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert {"named-survey", "named-gram", "named-gram-merge", "named-test"} <= set(stream)
