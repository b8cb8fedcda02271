"""The ONNX nodes of a stored dense term, which mirror the code that predicts."""

import math
from collections.abc import Callable

import numpy as np

from pipeline.data.features import PERIODS, Features
from pipeline.errors import InputError
from pipeline.numerics.onnx_graph import DOUBLE, Graph, Tensor
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.input_scaling import InputScaling

_ACTIVATIONS: dict[str, Callable[[Graph, Tensor], Tensor]] = {
    "sigmoid": lambda g, drive: g("Sigmoid", drive),
    "tanh": lambda g, drive: g("Tanh", drive),
    "relu": lambda g, drive: g("Max", drive, 0.0),
    "rbf": lambda g, drive: g("Exp", drive),
    "cos": lambda g, drive: g("Sin", g("Add", drive, math.pi / 2)),
}


def outputs(g: Graph, network: Network, scaling: InputScaling, block: Tensor) -> Tensor:
    """Map rows of the table to the outputs of a network that has no shift, as a stored one."""
    z = _standardised(g, scaling, block)
    layer, beta = network.design.layer, np.asarray(network.beta, float)
    neurons = len(layer.bias)
    total = g("Add", g("MatMul", z, beta[neurons:]), np.asarray(network.intercept, float))
    if not neurons:
        return total
    if layer.activation not in _ACTIVATIONS:
        raise InputError(
            f"Neurons of the kind {layer.activation!r} cannot be exported. "
            f"Fit with one of these activations: {', '.join(_ACTIVATIONS)}."
        )
    drive = g("Add", g("MatMul", z, layer.weights.astype(float)), layer.bias.astype(float))
    if layer.gamma:
        drive = g("Sub", drive, g("Mul", g("ReduceSum", g("Mul", z, z), [1]), float(layer.gamma)))
    return g("Add", total, g("MatMul", _ACTIVATIONS[layer.activation](g, drive), beta[:neurons]))


def _features(g: Graph, features: Features, block: Tensor) -> Tensor:
    parts, places = [], []
    for part in sorted(set(features.parts)):
        places.append(own := np.flatnonzero(features.parts == part))
        x = g.columns(block, features.column[own])
        if part == "category":
            x = g("Cast", g("Equal", x, features.code[own]), to=DOUBLE)
        elif part == "missing":
            x = g("Cast", g("IsNaN", x), to=DOUBLE)
        elif part != "value":
            name, wave = part.split()
            period, phase = float(PERIODS[name]), math.pi / 2 * (wave == "cos")
            x = g("Sin", g("Add", g("Mul", g.modulo(x, period), 2 * math.pi / period), phase))
        parts.append(x)
    return g.columns(g("Concat", *parts, axis=1), np.concatenate(places).argsort())


def _standardised(g: Graph, scaling: InputScaling, block: Tensor) -> Tensor:
    x, warp = _features(g, scaling.features, block), scaling.warp
    low, high, mean, scale, *given = scaling.statistics.astype(float)
    reach = given[0] if given else np.inf
    near = g("And", g("GreaterOrEqual", x, low - reach), g("LessOrEqual", x, high + reach))
    z = g("Div", g("Sub", g("Where", near, g("Min", g("Max", x, low), high), mean), mean), scale)
    if warp and warp.bend is not None:
        centre, width, bent_mean = warp.bend.astype(float)
        t = g("Div", g("Sub", z, centre), width)
        # ONNX Runtime has Asinh for float32 alone.
        size = g("Log", g("Add", g("Abs", t), g("Sqrt", g("Add", g("Mul", t, t), 1.0))))
        z = g("Sub", g("Mul", g("Sign", t), size), bent_mean)
    return g("Mul", z, warp.gain.astype(float)) if warp else z
