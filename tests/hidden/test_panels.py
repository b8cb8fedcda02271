"""The CPU's fused loop, against NumPy in float64."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from pipeline import Fit
from pipeline.hidden import panel_loop
from pipeline.hidden.draw import blind_layer
from pipeline.hidden.layer import Layer
from pipeline.hidden.panels import Panels
from pipeline.numerics import vectors
from pipeline.terms.dense.algebra.design import Design, Rows
from tests import reference

ACTIVATIONS = ["sigmoid", "relu", "rbf", "tanh", "cos"]
TOLERANCES = {"float32": 3e-6, "float64": 1e-14}


def check(precision, rows, inputs, directions=3, weighted=True, fused=True, **settings):
    """Compare a layer's tiles, and both of its products, with those of the naive H."""
    rng, layer = np.random.default_rng(rows), blind_layer(Fit(**settings).settled(), inputs)
    given = Rows(*(rng.standard_normal((rows, n)) for n in (inputs, 2)), rng.random(rows))
    given = (given if weighted else replace(given, weight=None)).astype(precision)
    design = Design(layer, rng.random(layer.width).astype(precision))
    assert bool(Panels.of(layer, design.shift)) == fused
    columns = rng.standard_normal((layer.width + 3, directions)).astype(precision)

    x, weight = given.x.astype(float), given.weight if weighted else np.ones(rows)
    neurons = reference.neurons(x, layer.weights, layer.bias, layer.activation, layer.gamma)
    h = np.hstack([neurons, x[:, layer.linear]]) - design.shift
    a = np.column_stack([h, given.y, np.ones(rows)]) * weight.astype(float)[:, None] ** 0.5
    for found, expected in [
        (np.vstack([a[:0], *(tile.copy() for tile in design.tiles(given))]), a),
        (design.project(given.x, columns[:-3]), h @ columns[:-3]),
        (design.gram_times(given, columns), a.T @ (a @ columns)),
    ]:
        assert found.shape == expected.shape
        bound = TOLERANCES[precision] * abs(expected).max(initial=1)
        np.testing.assert_allclose(found, expected, rtol=0, atol=bound)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_activation_at_odd_sizes(activation, precision):
    for rows, inputs, neurons in (0, 2, 5), (1, 1, 1), (63, 3, 31), (129, 7, 33), (4099, 5, 70):
        check(precision, rows, inputs, neurons=neurons, activation=activation)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize(
    "settings",
    [
        {"weights": "ternary"},
        {"weights": "binary", "linear": False},
        {"weights": "ternary", "inputs": 300},
        {"neurons": 0},
        {"weighted": False, "directions": 1},
        {"directions": 25},
        {"inputs": 150, "fused": False},
    ],
    ids=str,
)
def test_every_form_of_layer_and_product(precision, settings):
    check(precision, **{"rows": 201, "inputs": 6, "neurons": 97} | settings)


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_are_right_to_rounding_for_any_drive(activation, precision):
    drive = np.r_[np.linspace(-30, 30, 20_001), -1e30, -800, 800, 1e30].astype(precision)
    drive = drive[drive <= 0] if activation == "rbf" else drive
    layer = Layer(activation, np.ones((1, 1)), np.zeros(1), 0.0, np.arange(0))
    x = np.append(drive, drive.dtype.type("nan"))[:, None]
    *found, last = Design(layer, np.zeros(1)).project(x, np.ones((1, 1)))[:, 0]
    exact = drive.astype(float)
    if activation == "rbf":
        expected = np.exp(exact)
    else:
        expected = reference.neurons(exact[:, None], np.ones((1, 1)), 0, activation, 0)[:, 0]
    # A cosine is only as certain as the last digit of its argument.
    roundings = 8 + abs(exact) if activation == "cos" else 3
    assert (abs(found - expected) <= roundings * np.finfo(precision).eps).all()
    assert np.isnan(last)


@pytest.mark.slow
@pytest.mark.parametrize("register_bytes", [16, 32, 64])
def test_every_width_of_register(register_bytes, monkeypatch):
    monkeypatch.setattr(vectors, "register_bytes", lambda: register_bytes)
    monkeypatch.setattr(panel_loop, "compiled", panel_loop.compiled.__wrapped__)
    for activation, precision in ("sigmoid", "float32"), ("rbf", "float64"):
        check(precision, 301, 5, neurons=45, activation=activation)


@pytest.mark.slow
def test_a_processor_with_no_extensions_is_served_and_compiles_only_once(tmp_path):
    code = """
from tests.hidden.test_panels import check, panel_loop
check("float32", 301, 5, neurons=45)
print(len(panel_loop.compiled("sigmoid", "float32").stats.cache_hits))
"""
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    hits = [subprocess.check_output([sys.executable, "-c", code], env=plain) for _ in range(2)]
    assert list(map(int, hits)) == [0, 1]
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
