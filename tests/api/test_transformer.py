import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

from pipeline import InputError, RandomFeatures, StoredModel
from tests import reference, shop
from tests.manual import example
from tests.steps import plain_fit


def test_scikit_learns_checks():
    results = check_estimator(RandomFeatures(10), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize("layer", [{}, {"activation": "rbf", "scaling": "robust"}])
def test_it_gives_the_features_that_a_fit_weighs(run, tmp_path, layer):
    table = shop.orders().drop(columns="order")
    table.to_parquet(file := tmp_path / "t.parquet")
    fit = run(file, fit=plain_fit(neurons=30, test_rows=100, precision="float64", **layer))["fit"]
    x = table.drop(columns="price")
    transformer = (
        RandomFeatures(30, linear=True, **layer).fit(x[:300]).set_output(transform="pandas")
    )
    hidden = pickle.loads(pickle.dumps(transformer)).transform(x)
    assert list(hidden)[:1] == ["randomfeatures0"]
    found = hidden.to_numpy() @ reference.stored_beta(fit) + reference.stored_intercept(fit)
    np.testing.assert_allclose(found[:, 0], StoredModel(tmp_path / "result0.zarr").predict(x))


def test_cosine_features_approach_the_gaussian_kernel():
    x, _ = reference.table(60)
    hidden = RandomFeatures(20_000, activation="cos", gamma=0.2).fit_transform(x)
    kernel = rbf_kernel((x - x.mean(axis=0)) / x.std(axis=0), gamma=0.2)
    np.testing.assert_allclose(2 * hidden @ hidden.T / 20_000, kernel, atol=0.04)


def test_dask_arrays_stay_lazy(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(tmp_path))
    x, _ = reference.table(500)
    hidden = RandomFeatures(20).fit_transform(da.from_array(x, (150, -1)))
    np.testing.assert_allclose(hidden.compute(), RandomFeatures(20).fit_transform(x), atol=1e-9)


def test_the_manuals_example_learns_and_choices_are_refused():
    x, y = reference.table(400, classes=2)
    assert example("guides/python.md", "on_random_features")(x, y).score(x, y) > 0.8
    with pytest.raises(InputError, match="weights=auto is chosen by a target"):
        RandomFeatures(weights="auto").fit(x)
