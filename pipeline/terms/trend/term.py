"""The trend of a model, and its variables in the store (see docs/store.md)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.numerics.arrays import Array, HostArray
from pipeline.terms.further_rows import FurtherRows
from pipeline.terms.term import Term, values
from pipeline.terms.trend import continuing
from pipeline.terms.trend.curves import TrendCurve
from pipeline.terms.trend.levels import FUTURE

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

_CURVE_WORK = 3000.0


@dataclass(frozen=True, eq=False)
class Trend(Term):
    """The trend scores a row by the sum of its curves, of which the first is the level."""

    curves: Sequence[TrendCurve]
    names: Mapping[
        int, Mapping[float, str]
    ]  # of the categories that are text, by position and code

    @classmethod
    def naming(cls, curves: Sequence[TrendCurve], columns: Sequence[Column]) -> Self:
        names = dict[int, dict[float, str]]()
        for curve in curves:
            if curve.by is not None and columns[curve.by].text:
                pairs = zip(
                    curve.codes.tolist(), columns[curve.by].names_of(curve.codes), strict=True
                )
                names.setdefault(curve.by, {}).update(pairs)
        return cls(curves, names)

    @property
    def positions(self) -> Sequence[int]:
        return [position for curve in self.curves for position in curve.positions]

    def scores(self, block: Array) -> Array:
        return sum(curve.scores(block) for curve in self.curves)

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        curves = self.curves
        by_curve = {
            "column": np.array([forms[c.position].name for c in curves], object),
            "period": np.array([c.period for c in curves], float),
            "fill": np.array([c.fill for c in curves], float),
            "by": np.array(["" if c.by is None else forms[c.by].name for c in curves], object),
            "knots": np.array([len(c.knots) for c in curves]),
            "levels": np.array([len(c.codes) for c in curves]),
        }
        levels = [name for curve in curves for name in self._level_names(curve)]
        heights = [curve.heights.reshape(curve.size, -1) for curve in curves]
        return xr.Dataset(
            {f"curve_{name}": ("trend_curve", each) for name, each in by_curve.items()}
            | {
                "knots": ("trend_knot", np.concatenate([curve.knots for curve in curves])),
                "levels": ("trend_level", np.array(levels, object)),
                "heights": (("height", "score"), np.concatenate(heights)),
            }
        )

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        names = dict[int, dict[float, str]]()
        return cls(list(_curves(values(group), forms, names)), names)

    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        from pipeline.terms.trend import onnx_form  # onnx is an extra

        return g("Sum", *(onnx_form.scores(g, curve, block) for curve in self.curves))

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return {p: {name: code for code, name in own.items()} for p, own in self.names.items()}

    @property
    def typical(self) -> Mapping[int, float]:
        """Each input's median, and the middle of the history."""
        level, *others = self.curves
        middle = level.knots[(len(level.knots) - len(FUTURE)) // 2]
        return {curve.position: curve.fill for curve in others} | {level.position: float(middle)}

    def continued(self, rows: FurtherRows) -> Self:
        """Carry each level on. The cycles and the inputs' effects stay."""
        block, curves = rows.sample, list(self.curves)
        for place, curve in enumerate(self.curves):
            if continuing.is_level(curve, self.curves[0].position):
                curves[place] = continuing.continued(curve, rows, block)
                moves = curves[place].scores(block.rows) - curve.scores(block.rows)
                block = replace(block, scores=block.scores + moves / rows.unit)
        return replace(self, curves=curves)

    @property
    def summary(self) -> str:
        return f"a trend of {len(self.curves)} curves"

    @property
    def row_work(self) -> float:
        return _CURVE_WORK * len(self.curves)

    @property
    def row_values(self) -> int:
        return max(max(len(c.knots), c.heights.shape[-1]) for c in self.curves)

    def _level_names(self, curve: TrendCurve) -> list[str]:
        if curve.by is None:
            return [""]
        return [self.names.get(curve.by, {}).get(code, repr(code)) for code in curve.codes.tolist()]


def _curves(
    v: Mapping[str, HostArray], forms: Sequence[Form], names: dict[int, dict[float, str]]
) -> Iterator[TrendCurve]:
    """Read each curve, and note the names of its categories in `names`."""
    places = {form.name: place for place, form in enumerate(forms)}
    counts = v["curve_knots"], v["curve_levels"], v["curve_knots"] * v["curve_levels"]
    parts = zip(("knots", "levels", "heights"), counts, strict=True)
    split = [np.split(v[name], count.cumsum()[:-1]) for name, count in parts]
    described = [v[f"curve_{name}"].tolist() for name in ("column", "fill", "period", "by")]
    for column, fill, period, by, knots, levels, heights in zip(*described, *split, strict=True):
        codes, position = [0.0], places[by] if by else None
        if position is not None and forms[position].text:
            codes = [forms[position].code(level) for level in levels.tolist()]
            names.setdefault(position, {}).update(zip(codes, levels.tolist(), strict=True))
        elif position is not None:
            codes = [float(level) for level in levels.tolist()]
        order, heights = np.argsort(codes), heights.reshape(len(codes), len(knots), -1)
        yield TrendCurve(
            places[column], knots, fill, period, position, np.array(codes)[order], heights[order]
        )


TERM = Trend
