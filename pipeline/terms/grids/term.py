"""The grids of a model, and their variables in the store (see docs/store.md)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.unseen import KnownCategories
from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace
from pipeline.numerics.seeds import generator
from pipeline.terms.further_rows import FurtherRows
from pipeline.terms.grids import continuing, shapley
from pipeline.terms.grids.algebra import bins, lookup
from pipeline.terms.grids.algebra.bins import Binning, CategoryBins, NumberBins, OneHotBins
from pipeline.terms.grids.algebra.continuing import blurred
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.terms.term import Term, values

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

_KINDS = {NumberBins: "number", CategoryBins: "category", OneHotBins: "one-hot"}


def look_work(outputs: int) -> float:
    """Count the operations of finding a row's cell in one grid, and using it."""
    return 300.0 + 10 * outputs


@dataclass(frozen=True, eq=False)
class Grids(Term):
    """The grids' term scores a row by the sum of its cells' coefficients, times `scale`."""

    inputs: Sequence[Binning]
    names: Mapping[int, Sequence[str]]  # of each `CategoryBins`' categories, by position
    cells: Cells
    beta: Array  # cells × scores, in float32
    scale: HostArray  # of each column of beta, which keeps it within float32's range
    intercept: HostArray
    shares: Sequence[HostArray]  # for each input: of the training rows, in each bin from 0
    # For each cell, the rough root of its rows' weight. An earlier release kept none.
    root_weights: HostArray | None = None
    signs: HostArray | None = None  # of each input's effect, if any is monotone

    @classmethod
    def tidied(
        cls,
        inputs: Sequence[Binning],
        shares: Sequence[HostArray],
        columns: Sequence[Column],
        cells: Cells,
        signs: Mapping[int, int],
        *arrays: HostArray,
    ) -> Self:
        """Make it without the inputs that no grid cuts. `signs` are by position.

        `arrays` are β, scale, intercept and the weight of each cell's rows.
        """
        used, numbers = np.unique(cells.cuts[:, 0], return_inverse=True)
        cuts = np.column_stack([numbers, cells.cuts[:, 1:]]).astype(np.uint32)
        inputs, shares = [inputs[i] for i in used], [shares[i] for i in used]
        beta, scale, intercept, weights = arrays
        own = np.array([signs.get(bins.positions(each)[0], 0) for each in inputs])
        kept = blurred(weights, generator(0, "cells")), own if own.any() else None
        levels = (each for each in inputs if isinstance(each, CategoryBins))
        names = {each.position: columns[each.position].names_of(each.codes) for each in levels}
        return cls(inputs, names, replace(cells, cuts=cuts), beta, scale, intercept, shares, *kept)

    @property
    def positions(self) -> Sequence[int]:
        return [position for each in self.inputs for position in bins.positions(each)]

    def scores(self, block: Array) -> Array:
        xp = namespace(block)
        if xp is np and len(block) <= lookup.MOST_ROWS:
            sums = self._lookup.outputs(block, self.beta)
        else:
            sums = self.cells.outputs(bins.binned(self.inputs, block), self.beta)
        return sums * xp.asarray(self.scale) + xp.asarray(self.intercept)

    @property
    def typical(self) -> Mapping[int, float]:
        found = {each.position: float(each.codes[0]) for each in self._categorical}
        for each, shares in zip(self.inputs, self.shares, strict=True):
            if isinstance(each, NumberBins) and len(each.edges) and not each.period:
                below = shares[1:-1].cumsum() / shares[1:].sum()
                found[each.position] = float(each.edges[abs(below - 0.5).argmin()])
        return found

    def contributions(self, block: HostArray, typical: HostArray) -> HostArray:
        """A one-hot run's goes to the row's column with the 1, or else evenly to all of them."""
        binned = bins.binned(self.inputs, block)
        parts = shapley.contributions(self._games, binned, len(self.scale)) * self.scale
        found = np.zeros((len(block), len(typical) + 1, len(self.scale)))
        found[:, -1] = parts[:, -1] + self.intercept
        for number, each in enumerate(self.inputs):
            own, spread = bins.positions(each), np.ones((1, 1))
            if isinstance(each, OneHotBins):
                hot = binned[number, :, None]
                spread = (hot == 2 + np.arange(len(own))) + (hot == 1) / len(own)
            found[:, own] += spread[..., None] * parts[:, number, None]
        return found

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        cells, scales = self.cells, [each for each in self.inputs if isinstance(each, NumberBins)]
        sources = [(i, s, p) for i, s in enumerate(self.inputs) for p in bins.positions(s)]
        by_source = {
            "input": np.array([i for i, _, _ in sources]),
            "column": np.array([forms[p].name for *_, p in sources], object),
            "kind": np.array([_KINDS[type(s)] for _, s, _ in sources], object),
            "bins": np.array([s.count for _, s, _ in sources]),
            "period": np.array([getattr(s, "period", 0) for _, s, _ in sources], float),
            "gap": np.array([getattr(s, "gap_bin", 0) for _, s, _ in sources]),
        }
        arrays = {f"source_{name}": ("source", each) for name, each in by_source.items()} | {
            "edges": ("edge", np.concatenate([[], *(s.edges for s in scales)])),
            "bin_share": ("bin", np.concatenate(self.shares)),
            "cuts": (("cut", "cut_field"), cells.cuts),
            "cut_count": ("grid", np.diff(cells.first_cut)),
            "shift": ("grid", cells.shifts),
            "cell_count": ("grid", np.diff(cells.first_cell)),
            "slots": ("cell", cells.slots),
            "beta": (("cell", "score"), self.beta),
            "scale": ("score", self.scale),
            "intercept": ("score", self.intercept),
        }
        if self.root_weights is not None:
            arrays["root_weight"] = "cell", self.root_weights
        if self.signs is not None:
            arrays["sign"] = "input", self.signs
        if levels := self._categorical:
            names = [name for each in levels for name in self.names[each.position]]
            arrays["levels"] = "level", np.array(names, object)
            arrays["level_share"] = "level", np.concatenate([each.shares for each in levels])
        return xr.Dataset(arrays)

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        v, names = values(group), dict[int, Sequence[str]]()
        first_cut, first_cell = (np.r_[0, v[f"{n}_count"].cumsum()] for n in ("cut", "cell"))
        cells = Cells(v["cuts"], first_cut, v["shift"], v["slots"], first_cell)
        inputs = list(_inputs(v, forms, names))
        if "bin_share" in v:
            shares = np.split(
                v["bin_share"], np.cumsum([1 + each.count for each in inputs[:-1]], dtype=int)
            )
        else:
            shares = list(map(_guessed_shares, inputs))
        kept = v.get("root_weight"), v.get("sign")
        return cls(inputs, names, cells, v["beta"], v["scale"], v["intercept"], shares, *kept)

    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        from pipeline.terms.grids import onnx_form  # onnx is an extra

        sums = onnx_form.sums(g, self.inputs, self.cells, self.beta, block)
        return g("Add", g("Mul", sums, self.scale.astype(float)), self.intercept.astype(float))

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return {
            each.position: dict(zip(self.names[each.position], each.codes.tolist(), strict=True))
            for each in self._categorical
        }

    def averaged(self) -> Sequence[KnownCategories]:
        """Among very many categories, a new one is no stranger than the rare ones in training."""
        known = []
        for each in (each for each in self._categorical if each.count <= MOST_CATEGORIES):
            seen, total = each.shares > 0, each.shares.sum()
            shares, gaps = each.shares[seen] / total, bool(total < 1 - 1e-9)
            known.append(KnownCategories(each.position, each.codes[seen], shares, gaps))
        return known

    def joined_columns(self) -> Sequence[tuple[int, ...]]:
        return [each.positions for each in self.inputs if isinstance(each, OneHotBins)]

    def continued(self, rows: FurtherRows) -> Self:
        """Move the cells, and add those that several of these rows share. The grids stay."""
        earlier = None if self.root_weights is None else rows.faded * self.root_weights**2.0
        to_learned = (self.scale / rows.unit).astype(np.float32)
        given = self.inputs, self.cells, self.beta * to_learned, earlier
        found, shift = continuing.learned(rows, *given)
        found = replace(found, beta=found.beta / to_learned)
        if self.signs is not None:
            found = found.in_order(self.cells, self.signs)
        return replace(
            self,
            cells=self.cells.having(found.keys),
            beta=found.beta,
            intercept=self.intercept + shift * rows.unit,
            root_weights=blurred(found.earlier, generator(int(64 * rows.earlier), "cells")),
        )

    def on(self, xp: Any) -> Self:
        return replace(self, beta=kept_on(xp, self.beta))

    @property
    def summary(self) -> str:
        return f"{self.cells.grids:,} grids with {len(self.cells):,} cells"

    @property
    def figures(self) -> Mapping[str, float]:
        return {"kept_grids": self.cells.grids, "kept_cells": len(self.cells)}

    @property
    def row_work(self) -> float:
        return self.cells.grids * look_work(len(self.scale))

    @property
    def row_values(self) -> int:
        return max(len(self.cells.cuts), self.cells.grids * len(self.scale))

    @property
    def _categorical(self) -> list[CategoryBins]:
        return [each for each in self.inputs if isinstance(each, CategoryBins)]

    @cached_property
    def _games(self) -> list[shapley.GridGame]:
        return shapley.games(self.cells, self.beta, self.shares)

    @cached_property
    def _lookup(self) -> lookup.Lookup:
        return lookup.Lookup.of(self.inputs, self.cells)


def _guessed_shares(binning: Binning) -> HostArray:
    """Older stores have shares only for categories. Other bins are mostly quantiles."""
    if isinstance(binning, CategoryBins):
        return np.asarray(np.r_[max(1 - binning.shares.sum(), 0), binning.shares])
    return np.asarray(np.r_[0, np.full(binning.count, 1 / binning.count)])


def _inputs(
    v: Mapping[str, HostArray], forms: Sequence[Form], names: dict[int, Sequence[str]]
) -> Iterator[Binning]:
    """Read each input, and note the names of its categories in `names`."""
    places, edge, level = {form.name: place for place, form in enumerate(forms)}, 0, 0
    for number in np.unique(v["source_input"]):
        own = np.flatnonzero(v["source_input"] == number)
        first, *others = [places[name] for name in v["source_column"][own]]
        kind, count, period, gap = (
            v[f"source_{n}"][own[0]] for n in ("kind", "bins", "period", "gap")
        )
        if kind == "number":
            yield NumberBins(first, float(period), v["edges"][edge:][: count - 1], int(gap))
            edge += count - 1
        elif kind == "category":
            names[first] = v["levels"][level:][:count].tolist()
            codes = np.array([forms[first].code(name) for name in names[first]])
            yield CategoryBins(first, codes, v["level_share"][level:][:count])
            level += count
        else:
            yield OneHotBins((first, *others))


TERM = Grids
