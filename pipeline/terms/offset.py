"""The term that the user gives and no fit learns: a row's exposure, and its offset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from pipeline.data.column import Form
from pipeline.data.problem import Problem
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.terms.term import Term

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

KIND = "offset"
# An exposure of 0 counts as this, so that every score is finite.
_NONE = 1e-300


@dataclass(frozen=True)
class Offset(Term):
    """Its score is the logarithm of the exposure, plus the offset. It may lack either or both."""

    exposure: int | None  # the columns' positions
    offset: int | None
    names: Sequence[str]  # of the table's columns
    # What multiplies the offset. Of two classes, a score is the second one's log odds.
    sign: float = 1.0

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        sign = 1.0 if problem.positive else -1.0
        term = cls(problem.exposure, problem.offset, problem.table.names, sign)
        return term if term.positions else None

    @staticmethod
    def among(terms: Mapping[str, Term]) -> "Offset":
        """Find a model's offset, or give one of 0."""
        return found if isinstance(found := terms.get(KIND), Offset) else Offset(None, None, ())

    def ignored_in(self, block: HostArray, rows: HostArray) -> HostArray:
        """Give the marked rows values that it accepts."""
        if not (self.positions and rows.any()):
            return block
        block = block.copy()
        block[np.ix_(rows, np.array(self.positions, int))] = 1
        return block

    @property
    def positions(self) -> Sequence[int]:
        return [position for position in (self.exposure, self.offset) if position is not None]

    def scores(self, block: Array) -> Array:
        xp, total = namespace(block), namespace(block).zeros((len(block), 1))
        if self.offset is not None:
            total += self.sign * self._column(block, self.offset, "offset", -np.inf)
        if self.exposure is not None:
            total += xp.log(xp.maximum(self._column(block, self.exposure, "exposure", 0), _NONE))
        return total

    def contributions(self, block: HostArray, typical: HostArray) -> HostArray:
        """Each column gets its own score whole, and the base nothing."""
        found = np.zeros((len(block), len(typical) + 1, 1))
        for alone in replace(self, offset=None), replace(self, exposure=None):
            found[:, alone.positions] += alone.scores(block)[:, None]
        return found

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        uses = {"exposure": self.exposure, "offset": self.offset}
        named = {use: forms[at].name for use, at in uses.items() if at is not None}
        return xr.Dataset({"sign": self.sign}, attrs=named)

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        names = [form.name for form in forms]
        exposure, offset = (
            names.index(group.attrs[use]) if use in group.attrs else None
            for use in ("exposure", "offset")
        )
        return cls(exposure, offset, names, float(group["sign"]))

    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        """A missing value or a negative exposure gives NaN, as a graph cannot refuse a row."""
        parts = []
        if self.offset is not None:
            parts.append(g("Mul", g.columns(block, [self.offset]), self.sign))
        if self.exposure is not None:
            exposure = g.columns(block, [self.exposure])
            parts.append(g("Log", g("Where", g("Equal", exposure, 0.0), _NONE, exposure)))
        return reduce(partial(g, "Add"), parts)

    def _column(self, block: Array, position: int, use: str, least: float) -> Array:
        values = block[:, position : position + 1]
        if len(bad := values[~(values >= least)]):
            what = f"holds {float(bad[0]):g}" if bad[0] < least else "has a missing value"
            raise InputError(
                f"The {use} column {self.names[position]!r} {what}. "
                f"Give every row an {use}{' of 0 or more' * (not least)}."
            )
        return values


TERM = Offset
