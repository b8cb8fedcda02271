"""The ONNX nodes of the grids, which mirror the code that predicts."""

from collections.abc import Sequence

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.onnx_graph import DOUBLE, INT64, Graph, Tensor
from pipeline.terms.grids.algebra.bins import Binning, CategoryBins, NumberBins
from pipeline.terms.grids.algebra.grid import CIRCLE, MOST_SLOTS, Cells


def sums(
    g: Graph, binnings: Sequence[Binning], cells: Cells, beta: HostArray, block: Tensor
) -> Tensor:
    """Sum each row's coefficients, by the formulas of `grid.Cells`."""
    inputs, slope, offset, parts, stride = cells.cuts.astype(np.int64).T[:, :, None]
    bins = g("Gather", _binned(g, binnings, block), inputs[:, 0])  # cuts × rows
    angle = g("BitwiseAnd", g("Add", g("Mul", bins, slope), offset), CIRCLE - 1)
    part = g("Where", g("Equal", bins, 0), parts, g("Div", g("Mul", angle, parts), CIRCLE))
    added = g("BitwiseAnd", g("Mul", part, stride), CIRCLE - 1)
    totals = g("Pad", g("CumSum", added, 0), [1, 0, 0, 0])
    ends = (g("Gather", totals, each) for each in (cells.first_cut[1:], cells.first_cut[:-1]))
    slots = g("Div", g("BitwiseAnd", g("Sub", *ends), CIRCLE - 1), 2 ** cells.shifts[:, None])
    firsts = MOST_SLOTS * np.arange(cells.grids)
    keys = firsts.repeat(np.diff(cells.first_cell)) + cells.slots
    found = g.looked_up(g("Add", slots, firsts[:, None]), keys, np.arange(len(keys)), len(keys))
    coefficients = g("Cast", g("Gather", np.pad(beta, [(0, 1), (0, 0)]), found), to=DOUBLE)
    return g("ReduceSum", coefficients, [0], keepdims=0)


def _binned(g: Graph, inputs: Sequence[Binning], block: Tensor) -> Tensor:
    """Bin rows of the table as inputs × rows."""
    places = [place for place, each in enumerate(inputs) if isinstance(each, NumberBins)]
    scales = [each for each in inputs if isinstance(each, NumberBins)]
    parts = [_scaled(g, scales, block)] if scales else []
    for place, each in enumerate(inputs):
        if isinstance(each, NumberBins):
            continue
        places.append(place)
        if isinstance(each, CategoryBins):
            codes, own = each.codes.astype(np.int64), g.columns(block, [each.position])
            parts.append(g.looked_up(g.codes(own), codes, 1 + np.arange(each.count), 0))
        else:
            ones = g("Cast", g("Greater", g.columns(block, each.positions), 0.5), to=INT64)
            parts.append(g("Add", g("ReduceMax", g("Mul", ones, np.arange(1, each.count)), [1]), 1))
    return g("Transpose", g.columns(g("Concat", *parts, axis=1), np.argsort(places)))


def _scaled(g: Graph, scales: Sequence[NumberBins], block: Tensor) -> Tensor:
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
