"""The ONNX nodes of a curve, which mirror the code that predicts."""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.onnx_graph import DOUBLE, INT64, Graph, Tensor
from pipeline.terms.trend.curves import TrendCurve


def scores(g: Graph, curve: TrendCurve, block: Tensor) -> Tensor:
    """Map rows of the table to the curve's scores."""
    x, knots = g.columns(block, curve.position), curve.knots.astype(float)
    x = g("Where", g("Less", g("Abs", x), np.inf), x, float(curve.fill))
    x = g.modulo(x, float(curve.period)) if curve.period else x
    x = g("Min", g("Max", x, knots[0]), knots[-1])
    below = _last_reached(g, knots, x)
    widths = np.diff(knots, append=knots[-1] + 1 + abs(knots[-1]))
    share = g("Div", g("Sub", x, g("Gather", knots, below)), g("Gather", widths, below))
    heights = curve.heights.astype(float)
    rises = np.diff(heights, axis=1, append=heights[:, -1:])
    if curve.by is not None:
        own = g.columns(block, curve.by)
        category = _last_reached(g, curve.codes.astype(float), own)
        below = g("Add", below, g("Mul", category, len(knots)))
    height, rise = (g("Gather", each.reshape(curve.size, -1), below) for each in (heights, rises))
    found = g("Add", height, g("Mul", rise, g("Unsqueeze", share, [1])))
    if curve.by is None:
        return found
    known = g("Equal", g("Gather", curve.codes.astype(float), category), own)
    return g("Mul", found, g("Unsqueeze", g("Cast", known, to=DOUBLE), [1]))


def _last_reached(g: Graph, rising: HostArray, x: Tensor) -> Tensor:
    """Find by bisection the place of the last value that is at most x, or 0 if there is none."""
    halvings = max((len(rising) - 1).bit_length(), 1)
    padded = g("Identity", np.pad(rising, (0, 2**halvings - len(rising)), constant_values=np.nan))
    place = g("Identity", 0)
    for step in 2 ** np.arange(halvings)[::-1]:
        reached = g("LessOrEqual", g("Gather", padded, g("Add", place, int(step))), x)
        place = g("Add", place, g("Mul", g("Cast", reached, to=INT64), int(step)))
    return place
