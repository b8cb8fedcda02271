"""The graph of each term of a model, and of its link. Each mirrors the code that predicts."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pipeline.objectives.calibration import FLOOR, Calibration
from pipeline.data.features import PERIODS, Features
from pipeline.errors import InputError
from pipeline.exporting import columns
from pipeline.numerics.onnx_graph import DOUBLE, INT64, Graph, Tensor
from pipeline.terms.grids.algebra.bins import Binning, Levels, Scale
from pipeline.terms.grids.algebra.grid import CIRCLE, MOST_SLOTS
from pipeline.model.model import Term
from pipeline.terms.dense.term import Dense, Preprocessing
from pipeline.terms.grids.term import DenseShare, Gridded
from pipeline.model.links import LEAST_SHARE, Link

_ACTIVATIONS: dict[str, Callable[[Graph, Tensor], Tensor]] = {
    "sigmoid": lambda g, drive: g("Sigmoid", drive),
    "tanh": lambda g, drive: g("Tanh", drive),
    "relu": lambda g, drive: g("Max", drive, 0.0),
    "rbf": lambda g, drive: g("Exp", drive),
    "cos": lambda g, drive: g("Sin", g("Add", drive, math.pi / 2)),
}


def outputs(g: Graph, term: Term, block: Tensor) -> Tensor:
    """Map rows of the table to the term's rows × outputs."""
    if isinstance(term, DenseShare):
        own = _dense(g, term.dense, block)
        return g(
            "Mul", _calibrated(g, term.calibration, own) if term.calibration else own, term.share
        )
    if isinstance(term, Gridded):
        return _gridded(g, term, block)
    assert isinstance(term, Dense)
    return _dense(g, term, block)


def row_values(term: Term) -> int:
    """Give the size, for one row, of the term's largest tensor."""
    if isinstance(term, Gridded):
        return max(len(term.cells.cuts), term.cells.grids * term.beta.shape[1])
    dense = term.dense if isinstance(term, DenseShare) else term
    assert isinstance(dense, Dense)
    return len(dense.network.beta)


def logits(g: Graph, link: Link, scores: Tensor, classes: int) -> Tensor:
    """Map scores to values whose softmax is the probabilities."""
    if link.calibration:
        return _calibrated(g, link.calibration, scores)
    if link.name == "linear":
        return g("Log", g("Max", scores, LEAST_SHARE / classes))
    if link.name == "logistic":
        rest = g("Log", g("Add", g("Exp", g("Neg", g("Abs", scores))), 1.0))
        return g("Sub", g("Min", scores, 0.0), rest)
    return scores


def _calibrated(g: Graph, calibration: Calibration, scores: Tensor) -> Tensor:
    (a, b), logs = calibration.slopes, g("Log", g("Max", scores, FLOOR))
    summed = g("Add", g("Add", g("Mul", scores, a), g("Mul", logs, b)), calibration.bias)
    return g("LogSoftmax", summed, axis=1)


def _dense(g: Graph, dense: Dense, block: Tensor) -> Tensor:
    """A stored layer has no shift, and its outputs are in the targets' own units."""
    network, z = dense.network, _standardised(g, dense.preprocessing, block)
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


def _standardised(g: Graph, preprocessing: Preprocessing, block: Tensor) -> Tensor:
    x, warp = _features(g, preprocessing.features, block), preprocessing.warp
    low, high, mean, scale, *given = preprocessing.statistics.astype(float)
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


def _gridded(g: Graph, term: Gridded, block: Tensor) -> Tensor:
    """Follow the formulas of `grid.Cut` and `grid.Grid`, for all cuts at once."""
    cells, width = term.cells, term.beta.shape[1]
    inputs, slope, offset, parts, stride = cells.cuts.astype(np.int64).T[:, :, None]
    bins = g("Gather", _binned(g, term.inputs, block), inputs[:, 0])  # cuts × rows
    angle = g("BitwiseAnd", g("Add", g("Mul", bins, slope), offset), CIRCLE - 1)
    part = g("Where", g("Equal", bins, 0), parts, g("Div", g("Mul", angle, parts), CIRCLE))
    added = g("BitwiseAnd", g("Mul", part, stride), CIRCLE - 1)
    totals = g("Pad", g("CumSum", added, 0), [1, 0, 0, 0])
    ends = (g("Gather", totals, each) for each in (cells.first_cut[1:], cells.first_cut[:-1]))
    slots = g("Div", g("BitwiseAnd", g("Sub", *ends), CIRCLE - 1), 2 ** cells.shifts[:, None])
    firsts = MOST_SLOTS * np.arange(cells.grids)
    keys = firsts.repeat(np.diff(cells.first_cell)) + cells.slots
    found = g.looked_up(g("Add", slots, firsts[:, None]), keys, np.arange(len(keys)), len(keys))
    coefficients = g("Cast", g("Gather", np.pad(term.beta, [(0, 1), (0, 0)]), found), to=DOUBLE)
    sums = g("Mul", g("ReduceSum", coefficients, [0], keepdims=0), term.scale.astype(float))
    padded = g("Pad", sums, [0, len(term.intercept) - width, 0, 0])
    return g("Add", padded, term.intercept.astype(float))


def _binned(g: Graph, inputs: Sequence[Binning], block: Tensor) -> Tensor:
    """Bin rows of the table as inputs × rows."""
    places = [place for place, each in enumerate(inputs) if isinstance(each, Scale)]
    scales = [each for each in inputs if isinstance(each, Scale)]
    parts = [_scaled(g, scales, block)] if scales else []
    for place, each in enumerate(inputs):
        if isinstance(each, Scale):
            continue
        places.append(place)
        if isinstance(each, Levels):
            codes, own = each.codes.astype(np.int64), g.columns(block, [each.position])
            parts.append(g.looked_up(columns.whole(g, own), codes, 1 + np.arange(each.count), 0))
        else:
            ones = g("Cast", g("Greater", g.columns(block, each.positions), 0.5), to=INT64)
            parts.append(g("Add", g("ReduceMax", g("Mul", ones, np.arange(1, each.count)), [1]), 1))
    return g("Transpose", g.columns(g("Concat", *parts, axis=1), np.argsort(places)))


def _scaled(g: Graph, scales: Sequence[Scale], block: Tensor) -> Tensor:
    """Bin numbers as rows × scales, by a binary search in all their edges at once."""
    x = g.columns(block, [scale.position for scale in scales])
    if (periods := np.array([scale.period for scale in scales], float)).any():
        x = g("Where", periods > 0, g.modulo(x, np.where(periods > 0, periods, 1.0)), x)
    steps = max(len(scale.edges) for scale in scales).bit_length()
    edges = np.full((len(scales), 2**steps), np.inf)
    for row, scale in zip(edges, scales, strict=True):
        row[: len(scale.edges)] = scale.edges
    table, firsts = g("Identity", edges.ravel()), 2**steps * np.arange(len(scales))
    place = g("Identity", firsts)
    for half in (2**step for step in reversed(range(steps))):
        is_above = g("Less", g("Gather", table, g("Add", place, half - 1)), x)
        place = g("Where", is_above, g("Add", place, half), place)
    gaps = np.array([scale.gap_bin for scale in scales])
    return g("Where", g("IsNaN", x), gaps, g("Sub", place, firsts - 1))
