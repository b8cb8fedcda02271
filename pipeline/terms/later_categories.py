"""The term for categories that came after a model's features were chosen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Self

import numpy as np
import xarray as xr

from pipeline.data.column import FEWEST_NAMED, MAX_CATEGORIES, Column, Form
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.terms.further_rows import FurtherRows, ScoredBlock, by_group
from pipeline.terms.term import Term, values

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

KIND = "later_categories"
_LEAST_PENALTY, _MOST_PENALTY = 0.01, 100  # in rows
_WORK = 3000.0  # for a column


@dataclass(frozen=True, eq=False)
class CategoryEffects:
    """These are the effects of one column's later categories, whose codes rise."""

    position: int
    codes: HostArray
    names: HostArray
    effects: HostArray  # categories × scores
    weights: HostArray  # of the rows that each has learned from

    def places(self, block: HostArray) -> HostArray:
        """Give each row's place among the codes, or their number if it has none."""
        codes, column = np.append(self.codes, np.inf), block[:, self.position]
        places = self.codes.searchsorted(column)
        return np.where(codes[places] == column, places, len(self.codes))

    @property
    def padded(self) -> HostArray:
        return np.pad(self.effects, ((0, 1), (0, 0)))

    def including(self, codes: HostArray, names: Sequence[str]) -> Self:
        """Add categories that have no effect yet."""
        order = (codes := np.r_[self.codes, codes]).argsort()
        effects = np.pad(self.effects, ((0, len(names)), (0, 0)))
        arrays = np.r_[self.names, np.array(names, object)], effects
        weights = np.pad(self.weights, (0, len(names)))
        return type(self)(self.position, *(each[order] for each in (codes, *arrays, weights)))

    def continued(self, rows: FurtherRows, block: ScoredBlock) -> tuple[Self, HostArray]:
        """Move each effect by what its rows lack beside the others, and give the rows' moves."""
        places, count, usual = self.places(block.rows), len(self.codes), rows.curvature
        penalties = np.outer([FEWEST_NAMED, np.inf], usual).clip(max=1e300)
        common = block.shifts((places < count).astype(int), penalties)[0]
        block = replace(block, scores=block.scores + common)
        weights = np.r_[rows.faded * self.weights, 1e200]
        change = block.shifts(
            places, np.outer(weights + self._penalty(block, places, usual), usual)
        )
        weights = (weights + np.bincount(places, block.weight, count + 1))[:-1]
        effects = self.effects + change[:-1] * rows.unit
        return replace(self, effects=effects, weights=weights), change[places]

    def _penalty(self, block: ScoredBlock, places: HostArray, usual: HostArray) -> float:
        """Divide the variance of the noise by that of the effects, in usual rows."""
        count, noise = len(self.codes), block.dispersion(places)
        descent, curvature = (by_group(places, own, count + 1)[:-1] for own in block.slopes())
        signal = (descent**2 - noise * curvature).sum(axis=0) / ((curvature**2).sum(0) + 1e-300)
        ratio = (noise / usual).sum() / max(float(signal.sum()), 1e-30)
        return float(np.clip(ratio, _LEAST_PENALTY, _MOST_PENALTY))


@dataclass(frozen=True, eq=False)
class LaterCategories(Term):
    """The other terms take such a category for the average known one, and this adds its effect."""

    columns: Sequence[CategoryEffects] = ()

    knows_new_categories = True

    def admitting(self, known: Mapping[int, HostArray], rows: FurtherRows) -> Self:
        """Add the categories that are not `known` in these columns, and that several rows have."""
        found = {each.position: each for each in self.columns}
        for position, codes in known.items():
            shape = (0, len(rows.curvature))
            empty = np.zeros(0), np.zeros(0, object), np.zeros(shape), np.zeros(0)
            own = found.get(position) or CategoryEffects(position, *empty)
            if named := _unknown(rows.columns[position], [*codes.tolist(), *own.codes.tolist()]):
                seen, counts = np.unique(rows.sample.rows[:, position], return_counts=True)
                new = np.intersect1d(seen[counts >= FEWEST_NAMED], list(named))
                if len(new := new[: MAX_CATEGORIES - len(own.codes)]):
                    found[position] = own.including(new, [named[code] for code in new.tolist()])
        return replace(self, columns=list(found.values()))

    def continued(self, rows: FurtherRows) -> Self:
        block, columns = rows.sample, []
        for each in self.columns:
            learned, moves = each.continued(rows, block)
            block = replace(block, scores=block.scores + moves)
            columns.append(learned)
        return replace(self, columns=columns)

    @property
    def positions(self) -> Sequence[int]:
        return [each.position for each in self.columns]

    def scores(self, block: Array) -> Array:
        rows = to_host(block)
        return namespace(block).asarray(sum(c.padded[c.places(rows)] for c in self.columns))

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return {
            each.position: dict(zip(each.names.tolist(), each.codes.tolist(), strict=True))
            for each in self.columns
        }

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        owners = [forms[each.position].name for each in self.columns for _ in each.codes]
        names, effects, weights = (
            np.concatenate([getattr(each, name) for each in self.columns])
            for name in ("names", "effects", "weights")
        )
        arrays = {"level_column": np.array(owners, object), "levels": names, "weight": weights}
        listed = {name: ("later_level", array) for name, array in arrays.items()}
        return xr.Dataset(listed | {"effect": (("later_level", "score"), effects)})

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        v, places, columns = values(group), {form.name: i for i, form in enumerate(forms)}, []
        for name in dict.fromkeys(v["level_column"].tolist()):
            own, form = v["level_column"] == name, forms[places[name]]
            names = v["levels"][own].astype(object)
            order = (codes := np.array([form.code(level) for level in names])).argsort()
            arrays = codes, names, v["effect"][own], v["weight"][own]
            columns.append(CategoryEffects(places[name], *(each[order] for each in arrays)))
        return cls(columns)

    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        def effects(own: CategoryEffects) -> "Tensor":
            codes, count = g.codes(g.columns(block, own.position)), len(own.codes)
            places = g.looked_up(codes, own.codes.astype(np.int64), np.arange(count), count)
            return g("Gather", own.padded, places)

        return reduce(partial(g, "Add"), map(effects, self.columns))

    @property
    def summary(self) -> str:
        return f"the effects of {sum(len(each.codes) for each in self.columns):,} later categories"

    @property
    def row_work(self) -> float:
        return _WORK * len(self.columns)


def _unknown(column: Column, known: Iterable[float]) -> dict[float, str]:
    """Name, by their codes, the column's categories that may be named and are not known."""
    named = {column.code(n): n for n, rows in column.categories().items() if rows >= FEWEST_NAMED}
    return {code: named[code] for code in named.keys() - set(known)}


TERM = LaterCategories
