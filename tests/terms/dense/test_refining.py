"""Passes after a sketch, and when solver="auto" makes them."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline import Data, Fit
from pipeline.terms.dense import footprint
from pipeline.terms.dense.algebra.costs import Shape
from pipeline.terms.dense.solvers import auto
from tests import reference
from tests.terms.in_process import blocks, fitted

TRAIN = 5000
REFINED = Fit(
    neurons=80, weights="gaussian", solver="compressive", rank=20, refine=60, test_rows=1000
)


@pytest.mark.parametrize("classes", [None, 2, 5])
@pytest.mark.parametrize(
    ("precision", "convergence", "tolerance"), [("float64", 1e-14, 1e-6), ("float32", 1e-8, 3e-3)]
)
def test_enough_passes_give_ridge_regression(classes, precision, convergence, tolerance):
    x, y = reference.table(TRAIN + 1000, classes=classes)
    step = replace(REFINED, precision=precision, convergence=convergence, penalty=0.5)
    fit = fitted(step, x, y, classes)
    h, goal = reference.hidden(fit, x), np.eye(classes)[y] if classes else y[:, None]
    beta, intercept = reference.ridge(h[:TRAIN], goal[:TRAIN], 0.5)
    expected = h @ beta + intercept
    np.testing.assert_allclose(reference.predict(fit, x), expected, atol=tolerance * goal.std())
    assert fit["rank"] == 20
    assert fit.attrs["notes"] == []


def test_each_pass_lowers_the_penalised_error_and_an_early_end_is_noted():
    x, y = reference.table(TRAIN + 1000)
    errors, goal = [], y[:TRAIN, None]
    for refine in 0, 1, 2, 4:
        fit = fitted(replace(REFINED, refine=refine, penalty=0.5), x, y)
        squares = ((goal - reference.predict(fit, x[:TRAIN])) ** 2).sum()
        errors.append(squares + 0.5 * (reference.stored_beta(fit) ** 2).sum())
        assert fit.sizes.get("pass", 0) == refine
    assert (np.diff(errors) < 0).all()
    assert "had not converged after pass 4" in fit.attrs["notes"][0]


def test_the_error_counts_degrees_of_freedom_that_the_sketch_lacks():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2500, 30)), rng.standard_normal(2500)
    step = replace(REFINED, neurons=500, activation="relu", penalty=1, precision="float64")
    fit = fitted(step, x, y)
    h, goal = reference.hidden(fit, x[:1500]), y[:1500, None]
    squares = np.linalg.svd(h - h.mean(axis=0), compute_uv=False) ** 2
    slack = 1 - (1 + (squares / (squares + 1)).sum()) / 1500
    training = np.mean((goal - reference.predict(fit, x[:1500])) ** 2) / goal.var()
    assert slack < 0.7
    assert float(fit["loo_error"].min()) == pytest.approx(training / slack**2, rel=0.1)


def test_probabilities_are_not_calibrated_on_outputs_that_saw_their_labels():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 30))
    y = (x[:, 0] + 2 * rng.standard_normal(3000) > 0).astype(int)
    step = replace(REFINED, neurons=500, activation="relu", penalty=1, probabilities=True)
    found, exact = (fitted(s, x, y, 2) for s in (step, replace(step, solver="exact")))
    assert float(found["log_loss"]) == pytest.approx(float(exact["log_loss"]), rel=0.02)


@pytest.mark.parametrize(("rows", "rank"), [(12, 20), (300, 200), (300, "auto")])
def test_a_sketch_that_misses_nothing_is_soon_done(rows, rank):
    step = replace(REFINED, rank=rank, tolerance=1e-6, penalty=1, test_rows=5)
    table = reference.table(rows)
    fit, exact = fitted(step, *table), fitted(replace(step, solver="exact"), *table)
    assert float(fit["rmse"]) == pytest.approx(float(exact["rmse"]), rel=1e-3)
    assert fit["passes"] <= 3


@pytest.mark.slow
def test_weights_and_several_targets_on_a_cluster(run, csv):
    x, y = reference.table(TRAIN + 1000)
    x[:, 1] = np.arange(len(x)) % 3
    x = np.column_stack([x, np.random.default_rng(1).standard_normal(len(x))])
    step = replace(REFINED, neurons=40, precision="float64", convergence=1e-12, power_iterations=1)
    fit = run(Data(csv(x, y), target=["y", "x4"], weight="x1"), fit=step)["fit"]
    inputs, weight = x[:, [0, 2, 3]], x[:TRAIN, 1]
    h, weight = reference.hidden(fit, inputs), weight / weight[weight > 0].mean()
    assert fit["target_penalty"][1] > 1000 * fit["target_penalty"][0]  # the second is noise
    for output, goal in enumerate([y, x[:, 4]]):
        penalty = float(fit["target_penalty"][output])
        beta, intercept = reference.ridge(h[:TRAIN], goal[:TRAIN, None], penalty, weight)
        found = reference.predict(fit, inputs)[:, output]
        np.testing.assert_allclose(found, (h @ beta + intercept)[:, 0], atol=1e-3 * goal.std())


@pytest.mark.parametrize(
    ("shape", "settings", "compresses"),
    [
        (Shape(rows=10**5, features=18, outputs=1, width=3000), {}, False),
        (Shape(rows=10**5, features=18, outputs=1, width=6000), {}, True),
        (Shape(rows=120_000, features=18, outputs=1, width=4018), {}, True),
        (Shape(rows=80_000, features=54, outputs=7, width=4054), {}, True),
        (Shape(rows=10**4, features=18, outputs=1, width=6000), {}, False),
        (Shape(rows=10**7, features=18, outputs=1, width=6000), {}, False),
        (Shape(rows=10**5, features=18, outputs=100, width=6000), {}, False),
        (Shape(rows=10**5, features=18, outputs=1, width=6000, weighted=True), {}, False),
        (Shape(rows=10**7, features=18, outputs=1, width=20_000), {}, True),
        (Shape(rows=10**5, features=18, outputs=1, width=20_000), {"loo_rows": "all"}, False),
    ],
)
def test_auto_compresses_what_is_too_slow_or_too_large(shape, settings, compresses):
    assert bool(auto.compressed(Fit(**settings), shape)) == compresses


def test_auto_refines_a_sketch_of_a_sample_to_the_exact_solvers_error(monkeypatch):
    for name, value in ("_SLOW_WIDTH", 50), ("_LARGE_WIDTH", 50), ("_RANK", 40):
        monkeypatch.setattr(auto, name, value)
    step = Fit(neurons=150, weights="gaussian", precision="float32", test_rows=1000)
    table = reference.table(TRAIN + 1000)
    fit, exact = fitted(step, *table), fitted(replace(step, solver="exact"), *table)
    assert fit.attrs["chosen"]["solver"] == "compressive"
    assert fit.attrs["reasons"][0].endswith("a sketch of rank 40.")
    assert float(fit["rmse"]) == pytest.approx(float(exact["rmse"]), rel=0.01)


def test_auto_plans_the_memory_of_the_route_that_it_takes():
    step = Fit(neurons=30_000, weights="gaussian")
    raw, gram_bytes = blocks(step, *reference.table(100)), 8 * 30_000**2
    assert (
        footprint.of_fit(step, 0).matrices
        < footprint.with_outputs(step, raw).matrices
        < gram_bytes / 2
    )
    assert footprint.with_outputs(replace(step, solver="exact"), raw).matrices > gram_bytes
