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
