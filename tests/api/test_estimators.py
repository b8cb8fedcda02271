import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from pipeline import ELMClassifier, ELMRegressor, StoredModel
from tests import reference, shop
from tests.steps import plain_fit

PLAIN = {"neurons": 30, "weights": "gaussian"}


@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
def test_scikit_learns_checks(kind):
    # Leaving one row out is not leaving out all of its copies, and a sample shapes the layer.
    unequal = {
        f"check_sample_weight_equivalence_on_{k}_data": "random" for k in ("dense", "sparse")
    }
    results = check_estimator(kind(**PLAIN), on_skip=None, expected_failed_checks=unequal)
    assert sum(result["status"] == "passed" for result in results) > 45


def test_in_a_pipeline_and_a_grid_search():
    x, y = reference.table(600)
    pipeline = make_pipeline(StandardScaler(), ELMRegressor(weights="gaussian"))
    search = GridSearchCV(pipeline, {"elmregressor__neurons": [0, 100]}, cv=2).fit(x, y)
    assert search.best_params_ == {"elmregressor__neurons": 100}


def test_an_estimator_gives_the_workflows_model(run, tmp_path):
    frame = shop.orders()
    frame.to_parquet(tmp_path / "t.parquet")
    run(tmp_path / "t.parquet", fit=plain_fit(neurons=30, test_rows=100))
    x, y = frame.drop(columns="price"), frame["price"]
    with pytest.warns(UserWarning, match="identifiers: order"):
        estimator = ELMRegressor(**PLAIN, test_fraction=0).fit(x[:300], y[:300])
    expected = StoredModel(tmp_path / "result0.zarr").predict(x)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(estimator)).predict(x), expected, 1e-5)


@pytest.fixture
def current(client):
    with client.as_current():
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("current")
def test_dask_inputs_give_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path))
    x = shop.graded().drop(columns="order")
    y = x.pop("grade")
    expected = ELMClassifier(**PLAIN).fit(x, y)
    lazy = dd.from_pandas(x, npartitions=3)
    fitted = ELMClassifier(**PLAIN).fit(lazy, dd.from_pandas(y, npartitions=2))
    np.testing.assert_allclose(
        fitted.predict_proba(lazy).compute(), expected.predict_proba(x), 1e-4
    )
    assert fitted.score(lazy, y) == expected.score(x, y) > 0.85

    x, y = reference.table(500)
    lazy = da.from_array(x, (150, 2))
    fitted = ELMRegressor(**PLAIN).fit(lazy, da.from_array(y, 70))
    expected = ELMRegressor(**PLAIN).fit(x, y).predict(x)
    np.testing.assert_allclose(fitted.predict(lazy).compute(), expected, atol=1e-4)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_partial_fit_is_ridge_regression_on_all_batches(first):
    x, y = reference.table(9000)
    x[8000:] *= 3  # beyond the range of the first rows
    estimator = ELMRegressor(0, penalty=50, precision="float64", test_fraction=0)
    getattr(estimator, first)(x[:5000], y[:5000])
    for rows in np.array_split(np.arange(5000, 9000), 3):
        estimator.partial_fit(x[rows], y[rows])
    z = (x - x[:5000].mean(axis=0)) / x[:5000].std(axis=0)
    np.testing.assert_allclose(estimator.predict(x), Ridge(50).fit(z, y).predict(z), atol=1e-8)


def test_partial_fit_waits_for_a_class_that_comes_late():
    x, y = reference.table(600, classes=3)
    order, estimator = np.argsort(y, kind="stable"), ELMClassifier(**PLAIN)
    for rows in np.split(order, [1, 100, 400]):
        estimator.partial_fit(x[rows], y[rows], classes=[0, 1, 2])
    whole = ELMClassifier(**PLAIN, test_fraction=0).fit(x[order], y[order])
    np.testing.assert_array_equal(estimator.predict(x), whole.predict(x))
    with pytest.raises(ValueError, match="not among the classes"):
        estimator.partial_fit(x[:1], [3])
