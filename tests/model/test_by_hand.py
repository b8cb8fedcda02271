"""The recipes in docs/store.md give a stored model's own answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from pipeline import Data, Fit, StoredModel
from tests.manual import example
from tests.terms.grids import tables


def dense_features(step, table):
    """Make `x` as the manual's table of feature parts says."""
    days = {"day": 1, "week": 7, "year": 365.2425}
    names = (step[f"model/dense/feature_{name}"].values for name in ("column", "part", "category"))
    for column, part, category in zip(*names, strict=True):
        values = table[column]
        if part in ("value", "category", "missing"):
            yield {"value": values, "category": values == category, "missing": values.isna()}[part]
        else:
            period, wave = part.split()
            yield getattr(np, wave)(2 * np.pi * values / (86_400 * days[period]))


@pytest.mark.slow
@pytest.mark.no_cluster
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_recipe_for_grids_gives_the_stored_models_answers(run, tmp_path, classes):
    tables.mixed(2000, classes=classes).to_parquet(file := tmp_path / "t.parquet")
    fit = run(Data(file, target="y"), fit=Fit(neurons=30, weights="gaussian", grids=40))["fit"]
    assert set(fit["model/grids/source_kind"].values) == {"number", "category", "one-hot"}
    assert fit["model/grids/source_period"].any()
    new, model = tables.mixed(300, seed=1), StoredModel(tmp_path / "result0.zarr")
    new.loc[:9, "b"] = np.nan
    table = new.assign(when=(new["when"] - pd.Timestamp(0)).dt.total_seconds())
    x = np.array(list(dense_features(fit, table)), float).T
    found = example("store.md", "outputs")(fit, x) + example("store.md", "grid_scores")(fit, table)
    if classes:
        found = softmax(np.pad(found, [(0, 0), (int(classes == 2), 0)]), axis=1)
    expected = model.predict_proba(new) if classes else model.predict(new).reshape(-1, 1)
    np.testing.assert_allclose(found, expected, atol=1e-5)
