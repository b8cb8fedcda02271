"""Estimators that a release saved still load, predict as they did, and go on learning."""

import json
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier

from tests.released.surface import cases

ARCHIVE = "estimators.tar.xz"
LOADERS = {"pickle": lambda path: pickle.loads(path.read_bytes()), "joblib": joblib.load}
TASKS, STAGES = ("regressor", "classifier"), ("fitted", "waiting", "settled")
CONTINUED = {
    "c894cb9": [
        *(f"{t}-{form}-{stage}" for t in TASKS for form in ("numpy", "pandas") for stage in STAGES),
        "targets-numpy-fitted",
        "whole-numpy-fitted",
    ],
    "477e804": [
        *(f"{task}-pandas-{stage}" for task in TASKS for stage in (*STAGES, "weighted")),
        "classifier-pandas-balanced",
        "targets-numpy-fitted",
    ],
}
GRIDDED = {"c894cb9": [], "477e804": [f"{task}-numpy-gridded" for task in TASKS]}
SAVED = {
    "c894cb9": [
        *CONTINUED["c894cb9"],
        *(f"{task}-numpy-{stage}" for task in TASKS for stage in ("searched", "pipeline")),
        "regressor-pandas-compressive",
        "classifier-pandas-calibrated",
    ],
    "477e804": [
        *CONTINUED["477e804"],
        *GRIDDED["477e804"],
        *(f"{task}-pandas-searched" for task in TASKS),
    ],
}

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.parametrize("saver", LOADERS),
]


@pytest.fixture
def expected(released, release, name):
    records = json.loads((released / "expected.json").read_text())
    assert set(records) == set(SAVED[release])
    return records[name]


@pytest.fixture
def model(released, name, saver):
    return LOADERS[saver](released / f"{name}.{saver}")


@pytest.fixture
def rows(released, name, expected):
    def read(file):
        table = pd.read_parquet(released / f"{file}.parquet")
        x = table[expected["columns"]]
        return x.to_numpy() if "numpy" in name else x, table[expected["target"]].to_numpy()

    return read


def check(model, x, then, tolerance):
    if not is_classifier(model):
        np.testing.assert_allclose(model.predict(x), then["prediction"], 0, tolerance)
        return
    probabilities = model.predict_proba(x)
    np.testing.assert_allclose(probabilities, then["probability"], 0, tolerance)
    # Under calibration, c894cb9 did not always predict the likeliest class.
    if not getattr(model, "probabilities", False):
        second, first = np.sort(then["probability"])[:, -2:].T
        clear = first - second > 2 * np.abs(probabilities - then["probability"]).max()
        assert clear.mean() > 0.5
        assert model.predict(x)[clear].tolist() == np.array(then["prediction"])[clear].tolist()


@pytest.mark.parametrize(("release", "name"), cases(SAVED))
def test_an_estimator_predicts_the_same(name, model, rows, expected):
    # One that still waits fits its rows now, in float32, which each processor rounds its own way.
    tolerance = 1e-3 if "waiting" in name or "settled" in name else 1e-8
    x, _ = rows("new")
    check(model, x, expected["saved"], tolerance)
    check(pickle.loads(pickle.dumps(model)), x, expected["saved"], tolerance)
    assert repr(clone(model)) == repr(model)


@pytest.mark.parametrize(("release", "name"), cases(CONTINUED))
def test_an_estimator_goes_on_with_partial_fit(name, model, rows, expected):
    model.partial_fit(*rows("later"))
    check(model, rows("new")[0], expected["continued"], 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "name"),
    [
        ("c894cb9", "classifier-pandas-waiting"),
        ("c894cb9", "targets-numpy-fitted"),
        ("477e804", "classifier-pandas-balanced"),
        ("477e804", "regressor-numpy-gridded"),
    ],
)
def test_an_estimator_becomes_a_store(name, model, rows, tmp_path):
    (x, _), stored = rows("new"), model.save(tmp_path / "m.zarr")
    assert stored.predict(x).ravel().tolist() == pytest.approx(model.predict(x).ravel().tolist())
    later, y = rows("later")
    labelled = later.assign(target=y) if "pandas" in name else np.c_[later, y]
    assert stored.evaluate(labelled)["drift"]
    assert "inputs: " in repr(stored)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "name"), cases(GRIDDED))
def test_an_estimator_with_grids_goes_on_with_them(name, model, rows):
    def error():
        wanted = y[:, None] == model.classes_ if is_classifier(model) else y
        return np.mean((getattr(model, "predict_proba", model.predict)(x) - wanted) ** 2)

    x, y = rows("later")
    before = error()
    model.partial_fit(x, y)
    assert error() < 0.97 * before
    assert "grids" in model._state.model
