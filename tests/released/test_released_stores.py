"""Stores that a release wrote still open, predict, report, count as finished and continue.

The expected values are that release's own.
"""

import functools
import json
import shutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from pipeline import OnlineRegressor, StoredModel
from pipeline.stream.heads import calibration
from tests.released.surface import STORED, cases

ARCHIVE = "stores.tar.xz"
REPLAYS = {
    "c894cb9": ["replay", "plain-replay", "susy", "nominal", "learners", "regressions"],
    "477e804": ["replay", "susy", "timed", "learners", "regressions"],
}
FITS = {
    "c894cb9": ["fit", "plain-fit", "solvers", "targets", "groups"],
    "477e804": ["fit", "alone", "solvers", "targets", "three", "two", "groups"],
}
MODELS = {release: FITS[release] + REPLAYS[release] for release in FITS}
STORES = {release: [*MODELS[release], "sweeps"] for release in FITS}


@pytest.fixture
def expected(released, release, commands, name):
    """Copy the store and the tables to where the commands run, and give the release's record."""
    for path in released.iterdir():
        if path.is_file():
            shutil.copy(path, ".")
    shutil.copytree(released / f"{name}.zarr", f"{name}.zarr")
    records = json.loads(Path("expected.json").read_text())
    assert set(records) == set(STORES[release])
    return records[name]


def decided_soundly(release, model):
    """Under calibration, c894cb9 did not always predict the likeliest class."""
    return release != "c894cb9" or not model["calibrated"]


def tolerance(expected, step):
    """A replay answers in float32, which even the release rounds differently on another CPU."""
    return 1e-6 if "scored_rows" in expected["steps"][step] else 1e-8


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), cases(STORES))
def test_a_store_opens_whole_and_reports(name, expected, commands):
    tree = xr.open_datatree(f"{name}.zarr", engine="zarr").load()
    assert {node.path: sorted(node.variables) for node in tree.subtree} == expected["variables"]
    status, _, err = commands("report", f"{name}.zarr", "--out", "report.html")
    assert status == 0, err
    page = Path("report.html").read_text()
    assert all(step in page for step in expected["steps"])


@pytest.mark.parametrize(("release", "name"), cases(STORES))
def test_a_store_counts_as_finished_for_its_own_command(name, expected, commands):
    before = contents(f"{name}.zarr")
    status, out, err = commands("run", *expected["arguments"], "--out", f"{name}.zarr", "--json")
    assert status == 0, err
    assert "finished" in err
    assert contents(f"{name}.zarr") == before
    steps = json.loads(out)["steps"]
    for step, figures in expected["steps"].items():
        assert {key: steps[step][key] for key in figures} == figures


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), cases(FITS))
def test_a_stored_fit_is_explained(release, name, expected):
    rows = pd.read_parquet("rows.parquet")[:20]
    for step, then in expected["models"].items():
        found = StoredModel(f"{name}.zarr", step).explain(rows).to_numpy()
        assert np.isfinite(found).all()
        if then["classes"] is None:
            values = np.reshape(then["prediction"][:20], (20, -1))
            sums = found.reshape(*values.shape, -1).sum(axis=2)
            np.testing.assert_allclose(sums, values, 1e-5, 1e-5, True, step)


@functools.cache
def pickled(release):
    return joblib.load(STORED / release / "models.joblib.xz")


@pytest.mark.slow
@pytest.mark.parametrize("from_pickle", [False, True])
@pytest.mark.parametrize(("release", "name"), cases(MODELS))
def test_a_stored_model_predicts_the_same(release, name, expected, from_pickle):
    rows = np.load("susy.npy") if name == "susy" else pd.read_parquet("rows.parquet")
    assert set(expected["models"]) == set(expected["steps"])
    for step, then in expected["models"].items():
        model = pickled(release)[name][step] if from_pickle else StoredModel(f"{name}.zarr", step)
        assert list(model.inputs) == then["inputs"]
        near = 0, tolerance(expected, step), True, step
        if "interval" in then:
            np.testing.assert_allclose(model.predict_interval(rows, 0.8), then["interval"], 0, 1e-8)
        if then["classes"] is None:
            np.testing.assert_allclose(model.predict(rows), then["prediction"], *near)
            continue
        assert model.classes.tolist() == then["classes"]
        probabilities = model.predict_proba(rows)
        np.testing.assert_allclose(probabilities, then["probability"], *near)
        if decided_soundly(release, then):
            assert model.predict(rows).tolist() == then["prediction"], step


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), cases(MODELS))
def test_the_command_predicts_the_same(release, name, expected, commands):
    data = expected["new_rows"]
    status, _, err = commands("predict", f"{name}.zarr", "--data", data, "--out", "now.csv")
    assert status == 0, err
    now, then = pd.read_csv("now.csv"), pd.read_csv(f"{name}-predicted.csv")
    if not decided_soundly(release, next(iter(expected["models"].values()))):
        then = then.drop(columns="prediction")
    near = tolerance(expected, next(iter(expected["models"])))
    pd.testing.assert_frame_equal(now[then.columns], then, rtol=0, atol=near)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), cases(REPLAYS))
@pytest.mark.no_cluster
def test_a_replay_continues_as_it_did(name, expected, commands, monkeypatch):
    # The releases did not calibrate. Sums this large keep a learner from starting to.
    blank = calibration.blank
    monkeypatch.setattr(calibration, "blank", lambda outputs: blank(outputs) + 1e18)
    then = expected["continued"]
    status, out, err = commands("run", *then["arguments"], "--out", "continued.zarr", "--json")
    assert status == 0, err
    now = json.loads(out)["steps"]
    tree = xr.open_datatree("continued.zarr", engine="zarr")
    for step, figures in then["steps"].items():
        for count in "scored_rows", "new_rows", "kept_neurons":
            assert now[step][count] == figures[count], (step, count)
        # Another processor rounds float32 differently, which may turn a close call or two.
        score = "accuracy" if "accuracy" in figures else "rmse"
        assert now[step][score] == pytest.approx(figures[score], abs=0.006), step
        [(variable, answers)] = figures["answers"].items()
        assert np.isclose(tree[step][variable], answers, 0, 1e-3).mean() > 0.95, step


def test_a_saved_online_learner_goes_on_as_it_did(unpacked):
    folder = unpacked("477e804")
    learner = OnlineRegressor.from_store(folder / "online.zarr")
    later = pd.read_csv(folder / "numbers-later.csv")
    x, then = later.drop(columns="y"), pd.read_csv(folder / "online-predicted.csv").squeeze()
    learner.learn_many(x[:40], later.y[:40])
    np.testing.assert_allclose(learner.predict_many(x[40:]), then, 0, 1e-3)
