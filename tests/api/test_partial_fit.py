"""Batches that come one by one give ridge regression on the hidden matrix of them all."""

import numpy as np
import pytest

from pipeline import ELMRegressor
from tests import reference


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
@pytest.mark.parametrize("activation", ["sigmoid", "rbf"])
def test_partial_fit_with_a_layer_is_ridge_regression_on_all_batches(first, activation):
    x, y = reference.table(9000)
    x[8000:] = 1000 + 3 * (x[8000:] - 1000)  # beyond the range of the first rows
    settings = {"activation": activation, "weights": "gaussian", "solver": "exact"}
    estimator = ELMRegressor(30, penalty=0.5, precision="float64", **settings)
    getattr(estimator, first)(x[:5000], y[:5000])
    layer = estimator._state.predictor.model.terms[
        0
    ].network.design.layer  # later batches must keep it
    for rows in np.array_split(np.arange(5000, 9000), 3):
        estimator.partial_fit(x[rows], y[rows])
    z = (x - x[:5000].mean(axis=0)) / x[:5000].std(axis=0)
    h = np.hstack([reference.neurons(z, layer.weights, layer.bias, activation, layer.gamma), z])
    assert h.shape[1] == 34
    beta, intercept = reference.ridge(h, y[:, None], 0.5)
    np.testing.assert_allclose(estimator.predict(x), (h @ beta + intercept)[:, 0], atol=1e-7)
