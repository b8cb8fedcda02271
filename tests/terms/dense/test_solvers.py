"""The preconditioned and pruned solvers, and how `auto` chooses among solvers and precisions."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline import Data, Fit, InputError
from pipeline.terms.dense.algebra.costs import Shape
from tests import reference

pytestmark = pytest.mark.no_cluster

ROWS, TRAIN = 14_000, 13_000
PLAIN = Fit(neurons=40, weights="gaussian", test_rows=ROWS - TRAIN)
ITERATED = replace(PLAIN, solver="preconditioned")


def penalised_error(h, goal, beta, intercept, penalty):
    return ((goal - h @ beta - intercept) ** 2).sum() + penalty * (beta**2).sum()


@pytest.mark.slow
@pytest.mark.parametrize("classes", [None, 2, 5])
@pytest.mark.parametrize(
    ("precision", "convergence", "tolerance"), [("float64", 1e-15, 1e-5), ("float32", 1e-8, 3e-3)]
)
def test_preconditioned_is_ridge_regression(run, csv, classes, precision, convergence, tolerance):
    x, y = reference.table(ROWS, classes=classes)
    step = replace(ITERATED, precision=precision, convergence=convergence, penalty=0.5)
    fit = run(csv(x, y), fit=step)["fit"]
    h, goal = reference.hidden(fit, x), np.eye(classes)[y] if classes else y[:, None]
    beta, intercept = reference.ridge(h[:TRAIN], goal[:TRAIN], 0.5)
    assert fit.attrs["chosen"]["solver"] == "preconditioned"
    assert 1 < fit["passes"] == fit.sizes["pass"] < 15
    expected = h @ beta + intercept
    np.testing.assert_allclose(reference.predict(fit, x), expected, atol=tolerance * goal.std())


def test_the_reported_excess_is_near_the_true_one(run, csv):
    x, y = reference.table(ROWS)
    fit = run(csv(x, y), fit=replace(ITERATED, convergence=0.005, penalty=0.5))["fit"]
    h, goal = reference.hidden(fit, x[:TRAIN]), y[:TRAIN, None]
    least = penalised_error(h, goal, *reference.ridge(h, goal, 0.5), 0.5)
    found = penalised_error(
        h, goal, reference.stored_beta(fit), reference.stored_intercept(fit), 0.5
    )
    assert 0.5 < float(fit["excess"][-1]) / (found / least - 1) < 2
    assert fit["excess"][-1] <= 0.005 < fit["excess"][-2]


def test_weights_and_several_targets_each_with_its_penalty(run, csv):
    x, y = reference.table(ROWS)
    x[:, 1] = np.arange(ROWS) % 3
    x = np.column_stack([x, np.random.default_rng(1).standard_normal(ROWS)])
    step = replace(ITERATED, precision="float64", convergence=1e-12)
    fit = run(Data(csv(x, y), target=["y", "x4"], weight="x1"), fit=step)["fit"]
    h, weight = reference.hidden(fit, x[:, [0, 2, 3]]), x[:TRAIN, 1]
    weight = weight / weight[weight > 0].mean()
    assert fit["target_penalty"][1] > 1000 * fit["target_penalty"][0]  # the second is noise
    for output, goal in enumerate([y, x[:, 4]]):
        penalty = float(fit["target_penalty"][output])
        beta, intercept = reference.ridge(h[:TRAIN], goal[:TRAIN, None], penalty, weight)
        found = reference.predict(fit, x[:, [0, 2, 3]])[:, output]
        np.testing.assert_allclose(found, (h @ beta + intercept)[:, 0], atol=1e-3 * goal.std())


@pytest.mark.slow
def test_its_penalty_and_probabilities_serve_as_well_as_the_exact_solvers(run, csv):
    step = replace(ITERATED, neurons=100, probabilities=True)
    x, y = reference.table(ROWS, classes=3)
    tree = run(csv(x, y), it=step, exact=replace(step, solver="exact"))
    penalty, curve = float(tree["it/penalty"]), tree["exact/loo_error"]
    assert curve.sel(tried_penalty=penalty, method="nearest") < 1.001 * curve.min()
    h, goal = reference.hidden(tree["it"], x[:TRAIN]), np.eye(3)[y[:TRAIN]]
    beta, intercept = reference.ridge(h, goal, penalty)
    squares = np.linalg.svd(h - h.mean(axis=0), compute_uv=False) ** 2
    freedom = 1 + (squares / (squares + penalty)).sum()
    generalised = np.mean((goal - h @ beta - intercept) ** 2) / (1 - freedom / TRAIN) ** 2
    assert float(tree["it/loo_error"].min()) == pytest.approx(generalised, rel=0.001)
    assert float(tree["it/log_loss"]) == pytest.approx(float(tree["exact/log_loss"]), rel=0.02)


@pytest.mark.slow
def test_a_solver_that_does_not_converge_hands_over_and_says_so(run, csv, client):
    step = replace(ITERATED, convergence=1e-300)
    tree = run(
        csv(*reference.table(ROWS)), on=client, fit=step, exact=replace(step, solver="exact")
    )
    np.testing.assert_array_equal(tree["fit/model/dense/beta"], tree["exact/model/dense/beta"])
    assert tree["fit"].attrs["chosen"]["solver"] == "exact"
    assert "had not converged" in tree["fit"].attrs["notes"][0]


@pytest.mark.slow
def test_rare_columns_that_the_sample_misses_are_still_fitted(run, csv):
    x, y = reference.table(ROWS)
    rare = np.arange(ROWS)[:, None] % 4000 == np.arange(30)
    y = y + rare @ np.linspace(-60, 60, 30)
    data, step = csv(np.column_stack([x, rare]), y), replace(ITERATED, precision="float64")
    tree = run(data, fit=replace(step, penalty=1.0), exact=replace(step, solver="exact", penalty=1))
    assert float(tree["fit/rmse"]) == pytest.approx(float(tree["exact/rmse"]), rel=0.003)


@pytest.mark.slow
def test_pruning_a_small_noisy_table_does_not_overfit_it(run, csv):
    x = np.random.default_rng(0).standard_normal((1300, 11))
    step = Fit(weights="gaussian", solver="pruned", test_rows=1000)
    tree = run(csv(x[:, 1:], x[:, 0] + x[:, 1]), fit=step, exact=replace(step, solver="exact"))
    assert tree["fit/rmse"] < 1.1 * tree["exact/rmse"]
    assert "optimistic" in tree["fit"].attrs["leave_one_out"]


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["preconditioned", "pruned"])
@pytest.mark.parametrize("rows", [4, 30])
def test_fewer_rows_than_neurons(run, csv, solver, rows):
    step = Fit(neurons=60, weights="gaussian", solver=solver, penalty=1, test_rows=1)
    tree = run(csv(*reference.table(rows)), fit=step, exact=replace(step, solver="exact"))
    assert float(tree["fit/rmse"]) == pytest.approx(float(tree["exact/rmse"]), rel=0.02)


@pytest.mark.slow
def test_pruned_is_ridge_regression_on_neurons_better_than_as_many_plain_ones(run, csv):
    x, y = reference.table(ROWS)
    step = replace(PLAIN, neurons=300, solver="pruned", rank=30, linear=False, precision="float64")
    tree = run(csv(x, y), fit=step, plain=replace(step, neurons=30, solver="exact"))
    fit = tree["fit"]
    assert fit["kept_neurons"] == fit["model/dense"].sizes["neuron"] == 30
    assert fit["rmse"] < 0.7 * tree["plain/rmse"]
    assert fit.attrs["notes"] == []
    h = reference.hidden(fit, x)[:, :30]
    beta, _ = reference.ridge(h[:TRAIN], y[:TRAIN, None], float(fit["penalty"]))
    np.testing.assert_allclose(fit["model/dense/beta"], beta, rtol=1e-5)


@pytest.mark.parametrize(
    ("shape", "iterates"),
    [
        (Shape(rows=10**6, features=18, outputs=1, width=1018), True),
        (Shape(rows=10**6, features=18, outputs=1, width=118), False),
        (Shape(rows=10**6, features=18, outputs=100, width=1018), False),
        (Shape(rows=10**6, features=2000, outputs=1, width=3000), False),
        (Shape(rows=10**6, features=18, outputs=1, width=1018, weighted=True), False),
        (Shape(rows=20_000, features=18, outputs=1, width=1018), False),
    ],
)
def test_iterating_is_for_many_rows_and_neurons_with_few_inputs_and_outputs(shape, iterates):
    assert shape.favours_iterating(loo_rows=16_384) == iterates


@pytest.mark.slow
def test_auto_says_what_it_chose_and_gives_that_solvers_result(run):
    data, large = Data("susy-synthetic", rows=120_000), Fit(weights="ternary", neurons=1200)
    small = replace(large, neurons=50)
    tree = run(data, large=large, small=small, exact=replace(small, solver="exact"))
    for name, solver in ("large", "preconditioned"), ("small", "exact"):
        assert tree[name].attrs["chosen"]["solver"] == solver
        assert tree[name].attrs["reasons"][0].startswith(f"Chose the {solver} solver: for 96,000")
    np.testing.assert_array_equal(tree["small/model/dense/beta"], tree["exact/model/dense/beta"])


@pytest.mark.slow
def test_auto_takes_float64_only_where_float32_limits_the_model(run, csv, client):
    x = np.random.default_rng(0).standard_normal((3000, 2))
    step = Fit(neurons=200, weights="gaussian")
    file = csv(x, np.sin(x[:, 0]) * x[:, 1])
    tree = run(file, on=client, free=step, held=replace(step, precision="float32"))
    assert tree["free"].attrs["chosen"]["precision"] == "float64"
    assert "Chose float64" in tree["free"].attrs["reasons"][-1]
    assert tree["free/loo_error"].min() < 0.5 * tree["held/loo_error"].min()
    noisy = run(csv(*reference.table(3000)), fit=replace(step, neurons=20))["fit"]
    assert noisy.attrs["chosen"]["precision"] == "float32"


@pytest.mark.slow
def test_a_float64_preconditioner_lets_float32_passes_reach_the_float64_model(run, csv, client):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (60_000, 4))
    y = np.sin(2 * x[:, 0]) * x[:, 1] + 0.3 * rng.standard_normal(len(x))
    step = Fit(neurons=700, weights="gaussian", plasticity="off", test_rows=4000)
    exact = {p: replace(step, solver="exact", precision=p) for p in ("float32", "float64")}
    tree = run(csv(x, y), on=client, auto=step, **exact)
    assert tree["auto"].attrs["chosen"]["precision"] == "float32"
    assert "float64 for the preconditioner" in tree["auto"].attrs["reasons"][-1]
    assert tree["auto/rmse"] < 1.01 * tree["float64/rmse"] < 0.95 * tree["float32/rmse"]


@pytest.mark.slow
def test_a_time_budget_sets_the_size(run, csv, client):
    brief, long = (Fit(time_budget=seconds, grids=0) for seconds in (1e-3, 1e4))
    tree = run(csv(*reference.table(400)), on=client, brief=brief, long=long)
    assert tree["brief/kept_neurons"] == 64
    assert tree["brief"].attrs["chosen"]["weights"] == "gaussian"  # no search
    assert "more than time_budget" in tree["brief"].attrs["notes"][-1]
    assert 200 < tree["long/kept_neurons"] <= 320  # no more than the training rows
    assert tree["long/rmse"] < tree["brief/rmse"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_budget": 5, "neurons": 10}, "time_budget chooses"),
        ({"time_budget": 5, "solver": "exact"}, "time_budget chooses"),
        ({"time_budget": 0}, "seconds above 0"),
        ({"solver": "pruned", "rank": "auto"}, "Give a number"),
        ({"weights": "pairs", "plasticity": 0.2}, "Drop one"),
        ({"gamma": 1, "plasticity": "random"}, "needs sigmoid"),
        ({"gamma": 1, "weights": "ternary"}, "for RBF neurons"),
    ],
)
def test_settings_that_clash_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Fit(**settings)
