"""The default layer: chosen on the training rows, and sound on awkward tables."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline import Fit, StoredModel
from pipeline.terms.dense import search
from pipeline.terms.dense.algebra.costs import Shape
from tests import reference

pytestmark = pytest.mark.no_cluster

AUTO = Fit(neurons=100, grids=0, test_rows=1000)
PLAIN = replace(AUTO, weights="gaussian")


@pytest.mark.slow
def test_the_choice_is_stored_and_is_the_least_error(run, csv):
    x, y = reference.table(3000)
    fit = run(csv(x, y), fit=AUTO)["fit"]
    errors = fit["layer_loo_error"].to_series()
    assert errors.idxmin() in fit.attrs["reasons"][0]
    assert errors.idxmin().startswith(fit["model/dense"].attrs["activation"])
    assert "auto" not in fit.attrs["chosen"].values()
    # Here the trials are as large as the fit, so the winner is the fit.
    assert errors.min() == pytest.approx(float(fit["loo_error"].min()), rel=0.05)
    rmse = np.sqrt(np.mean((reference.predict(fit, x[2000:])[:, 0] - y[2000:]) ** 2))
    assert rmse == pytest.approx(float(fit["rmse"]), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "word"),
    [
        ({"activation": "relu"}, "relu"),
        ({"gamma": 0.5}, "gamma 0.5"),
        ({"plasticity": "cv"}, "plasticity"),
        ({"scaling": "standard"}, "standard"),
        ({"scaling": "robust"}, "robust"),
    ],
)
def test_what_is_set_is_kept(run, csv, given, word):
    fit = run(csv(*reference.table(1300)), fit=replace(AUTO, neurons=20, **given))["fit"]
    assert all(word in name for name in fit["tried_layer"].values)
    assert fit.attrs["chosen"].items() >= given.items()


@pytest.mark.slow
def test_irrelevant_inputs_cost_far_less_than_with_a_plain_layer(run, csv):
    x, y = reference.table(3000)
    noisy = {"noise_inputs": 20}
    tree = run(csv(x, y), auto=replace(AUTO, **noisy), plain=replace(PLAIN, **noisy))
    assert tree["auto/rmse"] < 0.7 * tree["plain/rmse"]
    assert set(tree["auto/relevance"].to_series().nlargest(3).index) == {"x0", "x2", "x3"}


@pytest.mark.slow
def test_heavy_tails_and_outlying_test_rows(run, csv, tmp_path):
    x, y = reference.table(3000)
    x = np.sinh(3 * (x - 1000) / 10.0 ** np.arange(4))
    x[-5:] *= 1e9
    default, robust = replace(AUTO, grids=None), replace(PLAIN, scaling="robust")
    tree = run(csv(x, y), auto=default, plain=PLAIN, robust=robust)
    assert tree["auto/r2"] > 0.8
    assert tree["robust/r2"] > tree["plain/r2"] + 0.2
    outlying = StoredModel(tmp_path / "result0.zarr", "auto").predict(x[-20:] * [1e9, 1e9, 1, 1])
    assert y.min() < outlying.min() < outlying.max() < y.max()


@pytest.mark.slow
def test_many_rare_categories_do_not_drown_the_numbers(run, csv):
    x, y = reference.table(6000)
    one_hot = np.random.default_rng(1).zipf(1.5, 6000)[:, None] == np.arange(1, 81)
    tree = run(csv(np.column_stack([x, one_hot]), y + 7 * one_hot[:, 0]), auto=AUTO, plain=PLAIN)
    assert tree["auto/r2"] > 0.8 > 0.5 > tree["plain/r2"]


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "inputs"), [(3, 1), (12, 1), (12, 4), (60, 600)])
def test_tiny_and_wide_tables(run, csv, rows, inputs):
    x = np.random.default_rng(0).integers(0, 3, (rows, inputs)) + np.eye(rows, inputs) / 2
    fit = run(csv(x, x[:, 0] + np.arange(rows) / 100), fit=Fit(neurons=30, test_rows=1))["fit"]
    assert np.isfinite(fit["rmse"])


@pytest.mark.slow
def test_a_large_fit_learns_sharp_ripples(run, csv):
    x = np.random.default_rng(0).uniform(-1, 1, (40_000, 2))
    ripples = np.sin(14 * x[:, 0]) * np.sin(14 * x[:, 1])
    fit = run(csv(x, ripples), fit=Fit(neurons=1500, precision="float32"))["fit"]
    assert fit["model/dense"].attrs["gamma"] >= 9 / 2
    assert fit["r2"] > 0.99


@pytest.mark.slow
def test_a_costly_fit_has_a_larger_last_round(run, csv, client, monkeypatch):
    shape = Shape(rows=10**6, features=18, outputs=1, width=5018)
    sizes = [search.last_round(shape, 5000, operations) for operations in (1e9, 1e12, 1e14)]
    assert sizes[0] == 384 < sizes[1] < sizes[2] == 2048
    monkeypatch.setattr(search, "_SHARE", np.inf)
    x = np.random.default_rng(0).uniform(-1, 1, (12_000, 2))
    bumps = np.sin(12 * np.hypot(x[:, 0], x[:, 1]))
    fit = run(csv(x, bumps), on=client, fit=Fit(neurons=512, precision="float32"))["fit"]
    assert fit["model/dense"].attrs["gamma"] == 9 / 2  # the sharpest on offer
    assert float(fit["layer_loo_error"].min()) == pytest.approx(
        float(fit["loo_error"].min()), rel=0.3
    )
