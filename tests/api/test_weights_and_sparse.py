import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.linear_model import Ridge

from pipeline import Data, ELMClassifier, ELMRegressor, InputError, StoredModel
from pipeline.api import sparse
from tests import reference
from tests.steps import plain_fit

PLAIN = {"neurons": 30, "weights": "gaussian"}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path / "own"))


def weights(rows):
    return np.random.default_rng(0).integers(1, 9, rows) / 3


@pytest.mark.parametrize(("kind", "classes"), [(ELMRegressor, 0), (ELMClassifier, 3)])
def test_sample_weights_are_a_workflows_weight_column(run, tmp_path, kind, classes):
    x, y = reference.table(400, classes=classes) if classes else reference.table(400)
    x, w = pd.DataFrame(x).add_prefix("x"), weights(400) * (np.arange(400) % 7 > 0)
    x.assign(w=w, y=y).to_parquet(file := tmp_path / "t.parquet")
    run(Data(file, weight="w"), fit=plain_fit(neurons=30, test_rows=100))
    method = "predict_proba" if classes else "predict"
    expected = getattr(StoredModel(tmp_path / "result0.zarr"), method)(x)
    model = kind(**PLAIN, test_fraction=0)
    fitted = pickle.loads(pickle.dumps(model.fit(x[:300], y[:300], w[:300])))
    np.testing.assert_allclose(getattr(fitted, method)(x), expected, atol=1e-4)
    assert abs(getattr(model.fit(x[:300], y[:300]), method)(x) - expected).max() > 0.01


@pytest.mark.parametrize("weighted", [(0, 1, 2), (1,), (2,)])
def test_partial_fit_is_weighted_ridge_regression(weighted):
    """The first two batches wait, and the third comes after the scaling is fixed."""
    (x, y), w = reference.table(6000), np.ones(6000)
    estimator = ELMRegressor(0, penalty=50, precision="float64")
    for number, rows in enumerate(np.split(np.arange(6000), [1000, 5000])):
        w[rows] = weights(len(rows)) if number in weighted else 1
        estimator.partial_fit(x[rows], y[rows], w[rows] if number in weighted else None)
        estimator = pickle.loads(pickle.dumps(estimator))
    estimator.partial_fit(1e6 * x[:5], y[:5], sample_weight=0)
    z = (x - x[:5000].mean(axis=0)) / x[:5000].std(axis=0)
    expected = Ridge(50).fit(z, y, w / w[:5000].mean()).predict(z)
    np.testing.assert_allclose(estimator.predict(x), expected, atol=1e-8)


def test_bad_weights_are_refused():
    x, y = reference.table(50, classes=2)
    for w, message in (
        (-weights(50), "0 or more"),
        (weights(49), "one for each row"),
        (np.zeros(50), "is zero"),
        (y, "Only one class"),
    ):
        with pytest.raises(InputError, match=message):
            ELMClassifier(**PLAIN).fit(x, y, w)
    with pytest.raises(ValueError, match="sample_weight has 49"):
        ELMClassifier(**PLAIN).fit(da.from_array(x, 20), y, weights(49))


@pytest.mark.parametrize("block_values", [500, 10**6])
def test_a_sparse_matrix_gives_the_dense_ones_model(monkeypatch, block_values):
    monkeypatch.setattr(sparse, "_BLOCK_VALUES", block_values)
    (x, y), w = reference.table(500, classes=2), weights(500)
    x[abs(x) < 1] = 0
    expected = ELMClassifier(**PLAIN).fit(x, y, w).predict_proba(x)
    fitted = ELMClassifier(**PLAIN).fit(scipy.sparse.coo_matrix(x), y, w)
    np.testing.assert_allclose(fitted.predict_proba(scipy.sparse.csc_array(x)), expected, atol=1e-4)
