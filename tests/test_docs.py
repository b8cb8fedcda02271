"""The manual's examples run, and its tables name every setting."""

import inspect
import runpy
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

from pipeline import Data, Fit, Reading, Replay, StoredModel, Sweep
from tests import reference, shop
from tests.manual import ROOT, example
from tests.terms.grids import tables


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "rbf", "tanh", "cos"])
def test_the_recipe_for_predicting_gives_the_stored_score(run, csv, activation):
    x, y = reference.table(500)
    fit = run(csv(x, y), fit=Fit(neurons=30, activation=activation, test_rows=100))["fit"]
    errors = example("store.md", "outputs")(fit, x[400:])[:, 0] - y[400:]
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(float(fit["rmse"]), rel=1e-4)


def dense_features(step, table):
    """Make `x` as the manual's table of feature parts says."""
    days = {"day": 1, "week": 7, "year": 365.2425}
    names = (step[f"feature_{name}"].values for name in ("column", "part", "category"))
    for column, part, category in zip(*names, strict=True):
        values = table[column]
        if part in ("value", "category", "missing"):
            yield {"value": values, "category": values == category, "missing": values.isna()}[part]
        else:
            period, wave = part.split()
            yield getattr(np, wave)(2 * np.pi * values / (86_400 * days[period]))


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_recipe_for_grids_gives_the_stored_models_answers(run, tmp_path, classes):
    tables.mixed(2000, classes=classes).to_parquet(file := tmp_path / "t.parquet")
    fit = run(Data(file, target="y"), fit=Fit(neurons=30, weights="gaussian", grids=40))["fit"]
    assert set(fit["grid_source_kind"].values) == {"number", "category", "one-hot"}
    assert fit["grid_source_period"].any()
    new, model = tables.mixed(300, seed=1), StoredModel(tmp_path / "result0.zarr")
    new.loc[:9, "b"] = np.nan
    table = new.assign(when=(new["when"] - pd.Timestamp(0)).dt.total_seconds())
    dense = example("store.md", "outputs")(fit, np.array(list(dense_features(fit, table)), float).T)
    if classes:
        (a, b), bias = (
            fit["model/dense/calibration_slope"].values,
            fit["model/dense/calibration_bias"].values,
        )
        dense = log_softmax(a * dense + b * np.log(np.maximum(dense, 0.01)) + bias, axis=1)
    found = example("store.md", "whole_model")(fit, table, dense)
    expected = model.predict_proba(new) if classes else model.predict(new).reshape(-1, 1)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.slow
def test_the_example_workflow_runs(run, csv):
    steps = example("workflows.md", "workflow")(neurons=120).steps
    errors = run(csv(*reference.table(600)), **steps)["ranks/rmse"].mean("repetition")
    assert errors.sel(rank=100) < errors.sel(rank=25)


@pytest.mark.slow
def test_the_example_with_a_river_learner_runs(run):
    workflow = example("streams.md", "workflow")(rows=2000)
    accuracy = run(workflow.data, **workflow.steps)["rivals/accuracy"]
    assert accuracy.sel(model=["ours", "tree"]).min() > 0.7


@pytest.mark.slow
def test_the_python_examples_run(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PIPELINE_CACHE_DIR", "cache")
    shop.orders().to_csv("t.csv")
    new = shop.orders(50, seed=1)
    predictions = example("python.md", "train_and_predict")(client, "t.csv", new)
    assert np.corrcoef(predictions, new["price"])[0, 1] > 0.9
    x, y = reference.table(200, classes=2)
    assert example("python.md", "best_classifier")(x, y).best_score_ > 0.65


@pytest.mark.parametrize("settings", [Data, Fit, Reading, Replay, Sweep])
def test_every_setting_is_documented(settings):
    page = (ROOT / "docs" / ("tables.md" if settings is Reading else "workflows.md")).read_text(
        "utf-8"
    )
    assert [field.name for field in fields(settings) if f"`{field.name}`" not in page] == []


@pytest.mark.parametrize(("name", "settings"), [("fit", Fit), ("replay", Replay)])
def test_the_general_workflows_offer_every_setting_with_its_default(name, settings):
    workflow = runpy.run_path(str(ROOT / "workflows" / f"{name}.py"))["workflow"]
    offered = {key: p.default for key, p in inspect.signature(workflow).parameters.items()}
    assert offered.items() >= {field.name: field.default for field in fields(settings)}.items()
