import numpy as np
import pytest
from scipy import special, stats

from pipeline import Fit
from pipeline.hidden import exponential, weights
from pipeline.hidden.draw import piloted_layer
from pipeline.hidden.plasticity import adapt, adapt_to_each
from pipeline.numerics.pooling import stand_ins
from pipeline.numerics.seeds import generator
from pipeline.terms.dense.algebra.design import Design
from tests import reference


@pytest.mark.parametrize("activation", ["sigmoid", "relu", "rbf", "tanh", "cos"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("float64", 1e-12)])
def test_tiles_match_the_formula(activation, precision, tolerance):
    z = np.random.default_rng(0).standard_normal((4500, 5)).astype(precision)
    layer = piloted_layer(Fit(neurons=70, activation=activation).settled(), z[:500])
    design = Design.centred_on(layer, z[:500])
    made = np.vstack([tile + design.shift for tile in design.hidden_tiles(z)])
    neurons = reference.neurons(z.astype(float), layer.weights, layer.bias, activation, layer.gamma)
    np.testing.assert_allclose(made, np.hstack([neurons, z]), atol=tolerance)


@pytest.mark.parametrize(
    ("function", "naive", "most"),
    [(exponential.exp, np.exp, 1), (exponential.logistic, special.expit, 200)],
)
def test_the_compiled_functions_are_right_to_float32_rounding(function, naive, most):
    values = np.linspace(-200, most, 100_001, dtype=np.float32)[None]
    expected = naive(values.astype(float))
    function(values, np.zeros(100_001, np.float32))
    np.testing.assert_allclose(values, expected, rtol=4e-7, atol=1e-17)


def test_a_neuron_from_a_pair_rises_from_one_stand_in_for_the_rows_to_the_other():
    z = np.random.default_rng(0).standard_normal((60, 3))
    layer = piloted_layer(Fit(neurons=20, activation="sigmoid", weights="pairs"), z)
    points = stand_ins(z, 40, generator(0, "adaptation"))
    outputs = special.expit(points @ layer.weights + layer.bias)
    np.testing.assert_allclose([outputs[::2].diagonal(), 1 - outputs[1::2].diagonal()], 0.1)


@pytest.mark.parametrize(
    "scheme", [weights.gaussian, weights.orthogonal, weights.binary, weights.ternary]
)
@pytest.mark.parametrize("inputs", [1, 3, 300])
def test_weights_have_unit_length_and_nest(scheme, inputs):
    drawn = scheme(inputs, 700, np.random.default_rng(0))
    assert drawn.shape == (inputs, 700)
    np.testing.assert_allclose(np.linalg.norm(drawn, axis=0), 1)
    np.testing.assert_allclose(scheme(inputs, 50, np.random.default_rng(0)), drawn[:, :50])


def test_ternary_weights_go_level_by_level_without_repeats():
    signs = np.sign(weights.ternary(4, 80, np.random.default_rng(0)))
    assert abs(signs).sum(axis=0).tolist() == [1] * 8 + [2] * 24 + [3] * 32 + [4] * 16
    assert len(np.unique(signs, axis=1).T) == 80


@pytest.mark.parametrize("mean", [0.05, 0.2, 1.0])
def test_plasticity_is_the_least_squares_fit_to_a_truncated_exponential(mean):
    rows = np.random.default_rng(0).standard_normal((2000, 1))
    (slope,), (bias,) = adapt(rows, np.ones((1, 1)), np.array([mean]))
    goal = stats.truncexpon(1 / mean, scale=mean).ppf((np.arange(2000) + 0.5) / 2000)
    goal = np.clip(goal, 0.001, 0.999)
    expected = np.polyfit(np.sort(rows[:, 0]), np.log(goal / (1 - goal)), 1)
    np.testing.assert_allclose([slope, bias], expected)
    shared = adapt_to_each(rows, np.ones((1, 1)), np.array([0.5, mean]))
    np.testing.assert_allclose([part[1, 0] for part in shared], expected)
    assert np.mean(1 / (1 + np.exp(-slope * rows - bias))) == pytest.approx(goal.mean(), abs=0.02)


def test_binary_weights_go_level_by_level_and_then_start_again():
    used = weights.binary(4, 20, np.random.default_rng(0)) > 0
    assert used.sum(axis=0).tolist() == [1] * 4 + [2] * 6 + [3] * 4 + [4] + [1] * 4 + [2]
    assert len(np.unique(used, axis=1).T) == 15


def test_a_level_of_millions_is_sampled_evenly_without_being_listed():
    pairs = weights.ternary(1500, 9000, np.random.default_rng(0))[:, 3000:]
    assert (np.count_nonzero(pairs, axis=0) == 2).all()
    assert stats.chisquare(np.count_nonzero(pairs, axis=1)).pvalue > 0.01
    assert np.mean(pairs[pairs != 0] > 0) == pytest.approx(0.5, abs=0.02)


def test_orthogonal_weights_are_one_basis_after_another():
    drawn = weights.orthogonal(5, 13, np.random.default_rng(0))
    for basis in np.split(drawn, [5, 10], axis=1):
        np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-12)


def test_neurons_that_share_a_direction_and_a_mean_are_not_twins():
    z = np.random.default_rng(0).standard_normal((200, 2))
    layer = piloted_layer(Fit(neurons=30, weights="binary", plasticity=0.2).settled(), z)
    assert len(np.unique(layer.weights > 0, axis=1).T) == 3
    assert len(np.unique(layer.bias.round(9))) == 30
