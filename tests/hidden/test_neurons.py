from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pipeline import Fit, InputError, Replay
from pipeline.hidden.draw import blind_layer
from pipeline.hidden.neurons.neuron import Neuron
from tests import reference


@pytest.mark.parametrize(("gamma", "expected"), [(None, 1 / 3), (0.05, 0.05), (2, 2)])
def test_fourier_features_approximate_the_gaussian_kernel(gamma, expected):
    z = np.random.default_rng(0).standard_normal((20, 3))
    layer = blind_layer(Fit(neurons=20_000, activation="cos", gamma=gamma), 3)
    h = np.cos(z @ layer.weights + layer.bias)
    kernel = np.exp(-expected * cdist(z, z, "sqeuclidean"))
    np.testing.assert_allclose(2 * h @ h.T / 20_000, kernel, atol=0.03)


def test_fewer_fourier_features_are_the_start_of_more():
    few, many = (blind_layer(Fit(neurons=n, activation="cos"), 3) for n in (5, 50))
    np.testing.assert_array_equal(few.weights, many.weights[:, :5])
    np.testing.assert_array_equal(few.bias, many.bias[:5])


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["tanh", "cos"])
def test_a_stored_fit_is_the_naive_ridge_model(run, csv, activation):
    x, y = reference.table(500)
    step = Fit(neurons=40, activation=activation, penalty=0.1, precision="float64", test_rows=100)
    stored = run(
        csv(x, y), searched=replace(step, grids=0), plain=replace(step, weights="gaussian")
    )
    for fit in stored["searched"], stored["plain"]:
        assert fit["model/dense"].attrs["activation"] == activation
        h = reference.hidden(fit, x)
        beta, intercept = reference.ridge(h[:400], y[:400, None], 0.1)
        np.testing.assert_allclose(reference.predict(fit, x), h @ beta + intercept, 1e-7)
        errors = reference.predict(fit, x[400:])[:, 0] - y[400:]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(float(fit["rmse"]))


@pytest.mark.parametrize(
    ("step", "settings", "message"),
    [
        (Fit, {"activation": "cos", "weights": "ternary"}, "Gaussian frequencies, not ternary"),
        (Fit, {"activation": "tanh", "gamma": 1}, "Set activation=rbf or cos,"),
        (Fit, {"activation": "tanh", "plasticity": "random"}, "needs sigmoid"),
        (Fit, {"activation": "incremental_relu"}, "one of: auto, sigmoid, relu, rbf, tanh, cos"),
        (Replay, {"gamma": 1}, "Set activation=rbf,"),
        (Replay, {"activation": "cos"}, "one of: sigmoid, relu, incremental_relu, rbf"),
    ],
)
def test_settings_that_do_not_suit_a_kind_are_refused(step, settings, message):
    with pytest.raises(InputError, match=message):
        step(**settings)


def test_a_stored_kind_that_this_release_lacks_is_refused():
    with pytest.raises(InputError, match="no swish neurons"):
        Neuron.named("swish")
