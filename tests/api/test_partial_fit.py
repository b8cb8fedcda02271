"""Batches that come one by one give ridge regression on the hidden matrix of them all."""

import warnings

import numpy as np
import pandas as pd
import pytest

from pipeline import ELMRegressor
from tests import reference


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("activation", ["sigmoid", "rbf"])
def test_partial_fit_with_a_layer_is_ridge_regression_on_all_batches(first, activation):
    x, y = reference.table(9000)
    x[8000:] = 1000 + 3 * (x[8000:] - 1000)  # beyond the range of the first rows
    settings = {
        "activation": activation,
        "weights": "gaussian",
        "solver": "exact",
        "test_fraction": 0,
    }
    estimator = ELMRegressor(30, penalty=0.5, precision="float64", **settings)
    getattr(estimator, first)(x[:5000], y[:5000])
    layer = estimator._state.predictor.model.terms["dense"].network.design.layer  # which must stay
    for rows in np.array_split(np.arange(5000, 9000), 3):
        estimator.partial_fit(x[rows], y[rows])
    z = (x - x[:5000].mean(axis=0)) / x[:5000].std(axis=0)
    h = np.hstack([reference.neurons(z, layer.weights, layer.bias, activation, layer.gamma), z])
    assert h.shape[1] == 34
    beta, intercept = reference.ridge(h, y[:, None], 0.5)
    np.testing.assert_allclose(estimator.predict(x), (h @ beta + intercept)[:, 0], atol=1e-7)


@pytest.mark.parametrize(("column", "name"), [(1, "'b'"), (2, "'y'")])
def test_each_later_batch_with_a_wild_value_is_warned_of(column, name):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=[*"aby"])
    estimator = ELMRegressor(5, weights="gaussian").fit(rows[["a", "b"]], rows["y"])
    with warnings.catch_warnings(action="error"):
        estimator.partial_fit(3 * rows[["a", "b"]], 3 * rows["y"])
    rows.iloc[6, column] = -9999
    for _ in range(2):
        with pytest.warns(UserWarning, match=f"In {name}.* row 7, as far out as -9999"):
            estimator.partial_fit(rows[["a", "b"]], rows["y"])
