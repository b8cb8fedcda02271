"""What a user hands on holds no row of the table, and no value that only one row has."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from pipeline import Data, ELMRegressor, Fit, Replay
from pipeline.exporting import document
from pipeline.store import models
from pipeline.system import storage

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(RNG.lognormal(0, 0.5, (301, 5)), columns=list("abcde"))
TABLE["y"] = np.sin(3 * TABLE["a"]) + TABLE["b"] + 0.1 * RNG.standard_normal(301)
X, VALUES = TABLE.values[:, :-1], TABLE.values.ravel()


def values_in(content):
    """Count the table's values whose eight bytes are in a file, in either order."""
    return sum(v.tobytes() in content or v.tobytes()[::-1] in content for v in VALUES)


@pytest.mark.slow
@pytest.mark.no_cluster
def test_a_fit_and_its_export_hold_no_row_and_no_value(run, tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    step = Fit(neurons=60, activation="rbf", weights="gaussian", scaling="robust", grids=4)
    tree = run(Data(tmp_path / "t.parquet"), it=step)["it"]
    arrays = {
        f"{node.name}/{n}": a.values for node in tree.subtree for n, a in node.data_vars.items()
    }
    assert {"grids/edges", "it/dependence_at", "intervals/knots", "it/sample_target"} <= set(arrays)
    fit = tree["model/dense"]
    v = {name: array.values for name, array in fit.data_vars.items()}
    arrays["medians"] = v["bend_centre"] * v["input_scale"] + v["input_mean"]
    for name, values in arrays.items():
        if values.dtype.kind == "f":
            assert not np.isclose(values.reshape(-1, 1), VALUES, 1e-12, 0).any(), name
    z = ((X - v["input_mean"]) / v["input_scale"] - v["bend_centre"]) / v["bend_width"]
    z = (np.arcsinh(z) - v["bend_mean"]) * v["input_gain"]
    assert 0.1 < cdist(v["weights"].T / (2 * fit.attrs["gamma"]), z).min() < 1
    _, record = models.read(storage.place(tmp_path / "result0.zarr"), None)
    assert not values_in(document.exported(record).SerializeToString())


@pytest.mark.parametrize(("weights", "ranges"), [("auto", 1), ("gaussian", 6)])
def test_a_pickled_estimator_holds_no_value_but_the_ends_of_ranges(weights, ranges):
    """These are the target's, and with the papers' weights also the five inputs'."""
    model = ELMRegressor(10, weights=weights, solver="exact").fit(X, TABLE["y"])
    assert values_in(pickle.dumps(model)) == 2 * ranges


@pytest.mark.slow
def test_a_replay_forgets_its_first_rows(run, tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    tree = run(Data(tmp_path / "t.parquet"), it=Replay(neurons=5))
    content = b"".join(v.values.tobytes() for node in tree.subtree for v in node.data_vars.values())
    inner = X[(X.min(axis=0) < X).all(axis=1) & (X.max(axis=0) > X).all(axis=1)]
    assert not any(value.tobytes() in content for value in inner[:30].ravel())
