"""The terms of a model that has grids, and their variables in the store (see docs/store.md)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from pipeline.objectives.calibration import Calibration
from pipeline.data.column import Column, Form
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.unseen import KnownCategories
from pipeline.terms.grids.algebra import bins
from pipeline.terms.grids.algebra import lookup
from pipeline.terms.grids.algebra.bins import Binning, Levels, OneHot, Scale
from pipeline.terms.grids.algebra.grid import Cells
from pipeline.model.model import Model
from pipeline.terms.dense.term import Dense
from pipeline.model.links import Link
from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace

_KINDS = {Scale: "number", Levels: "category", OneHot: "one-hot"}


@dataclass(frozen=True, eq=False)
class Gridded:
    """The sum of the coefficients of a row's cells. With two classes it adds to the second's."""

    inputs: Sequence[Binning]
    cells: Cells
    beta: Array  # cells × outputs, in float32
    scale: HostArray  # of each column of beta, which keeps it within float32's range
    intercept: HostArray

    @property
    def positions(self) -> Sequence[int]:
        return [position for each in self.inputs for position in bins.positions(each)]

    @property
    def codes(self) -> Mapping[int, HostArray]:
        return {each.position: each.codes for each in self.inputs if isinstance(each, Levels)}

    def on(self, xp: Any) -> "Gridded":
        return replace(self, beta=kept_on(xp, self.beta))

    def outputs(self, block: Array) -> Array:
        xp = namespace(block)
        outputs = xp.zeros((len(block), len(self.intercept))) + xp.asarray(self.intercept)
        if xp is np and len(block) <= lookup.MOST_ROWS:
            sums = self._lookup.outputs(block, self.beta)
        else:
            sums = self.cells.outputs(bins.binned(self.inputs, block), self.beta)
        outputs[:, -self.beta.shape[1] :] += sums * xp.asarray(self.scale)
        return outputs

    @cached_property
    def _lookup(self) -> lookup.Lookup:
        return lookup.Lookup.of(self.inputs, self.cells)


@dataclass(frozen=True)
class DenseShare:
    """A share of the dense term's values or, for classes, of its calibrated log probabilities."""

    dense: Dense
    calibration: Calibration | None
    share: HostArray  # for each output

    @property
    def positions(self) -> Sequence[int]:
        return self.dense.positions

    @property
    def codes(self) -> Mapping[int, HostArray]:
        return self.dense.codes

    def on(self, xp: Any) -> "DenseShare":
        return replace(self, dense=self.dense.on(xp))

    def outputs(self, block: Array) -> Array:
        outputs = self.dense.outputs(block)
        if self.calibration:
            outputs = self.calibration.log_probabilities(outputs)
        return outputs * namespace(block).asarray(self.share)


@dataclass(frozen=True, eq=False)
class Blend:
    """What grids add to a dense model: their own term, and the share that the dense one keeps."""

    gridded: Gridded
    dense_share: HostArray

    def joined_to(self, alone: Model) -> Model:
        """Make the whole model from the dense one. For classes, that must be calibrated."""
        (dense,) = alone.terms
        assert isinstance(dense, Dense)
        share = DenseShare(dense, alone.link.calibration if alone.link else None, self.dense_share)
        terms = (share, self.gridded) if self.dense_share.any() else (self.gridded,)
        known = alone.categories if self.dense_share.any() else ()
        others = [each for each in known if each.position not in self.gridded.codes]
        link = alone.link and Link("softmax", None, alone.link.class_weights)
        return Model(terms, link, [*self._categories(), *others])

    def _categories(self) -> Iterator[KnownCategories]:
        """Among very many categories, a new one is no stranger than the rare ones in training."""
        for each in self.gridded.inputs:
            if isinstance(each, Levels) and each.count <= MOST_CATEGORIES:
                seen, total = each.shares > 0, each.shares.sum()
                gaps = bool(total < 1 - 1e-9)
                yield KnownCategories(
                    each.position, each.codes[seen], each.shares[seen] / total, gaps
                )

    def variables(self, columns: Sequence[Column]) -> xr.Dataset:
        """Lay it out for the store. `columns` are those of the table that it was fitted to."""
        inputs, cells = self.gridded.inputs, self.gridded.cells
        sources = [(i, each, p) for i, each in enumerate(inputs) for p in bins.positions(each)]
        scales = [each for each in inputs if isinstance(each, Scale)]
        levels = [each for each in inputs if isinstance(each, Levels)]
        names = [name for each in levels for name in _names(each, columns[each.position])]

        def by_source(values: Sequence[Any], dtype: Any) -> tuple[str, HostArray]:
            return "grid_source", np.array(values, dtype)

        stored = xr.Dataset(
            {
                "grid_source_input": by_source([i for i, _, _ in sources], int),
                "grid_source_column": by_source([columns[p].name for *_, p in sources], object),
                "grid_source_kind": by_source([_KINDS[type(s)] for _, s, _ in sources], object),
                "grid_source_bins": by_source([s.count for _, s, _ in sources], int),
                "grid_source_period": by_source(
                    [getattr(s, "period", 0) for _, s, _ in sources], float
                ),
                "grid_source_gap": by_source(
                    [getattr(s, "gap_bin", 0) for _, s, _ in sources], int
                ),
                "grid_edges": ("grid_edge", np.concatenate([[], *(s.edges for s in scales)])),
                "grid_cuts": (("grid_cut", "grid_cut_field"), cells.cuts),
                "grid_cut_count": ("grid", np.diff(cells.first_cut)),
                "grid_shift": ("grid", cells.shifts),
                "grid_cell_count": ("grid", np.diff(cells.first_cell)),
                "grid_slots": ("grid_cell", cells.slots),
                "grid_beta": (("grid_cell", "grid_output"), self.gridded.beta),
                "grid_scale": ("grid_output", self.gridded.scale),
                "blend_dense": ("output", self.dense_share),
                "blend_intercept": ("output", self.gridded.intercept),
            }
        )
        if levels:
            stored["grid_levels"] = "grid_level", np.array(names, object)
            stored["grid_level_share"] = "grid_level", np.concatenate([s.shares for s in levels])
        return stored

    @classmethod
    def stored(cls, step: xr.Dataset, forms: Sequence[Form]) -> "Blend":
        """Read it from a step's variables, for a table with these columns."""
        v = {str(name): array.values for name, array in step.data_vars.items()}
        first_cut, first_cell = (np.r_[0, v[f"grid_{n}_count"].cumsum()] for n in ("cut", "cell"))
        cells = Cells(v["grid_cuts"], first_cut, v["grid_shift"], v["grid_slots"], first_cell)
        gridded = Gridded(
            list(_inputs(v, forms)), cells, v["grid_beta"], v["grid_scale"], v["blend_intercept"]
        )
        return cls(gridded, v["blend_dense"])


def _names(levels: Levels, column: Column) -> list[str]:
    by_code = {column.code(name): name for name in column.categories()}
    return [by_code[code] for code in levels.codes.tolist()]


def _inputs(v: Mapping[str, HostArray], forms: Sequence[Form]) -> Iterator[Binning]:
    places, edge, level = {form.name: place for place, form in enumerate(forms)}, 0, 0
    for number in np.unique(v["grid_source_input"]):
        own = np.flatnonzero(v["grid_source_input"] == number)
        positions = [places[name] for name in v["grid_source_column"][own]]
        kind, count, period, gap = (
            v[f"grid_source_{n}"][own[0]] for n in ("kind", "bins", "period", "gap")
        )
        if kind == "number":
            yield Scale(positions[0], float(period), v["grid_edges"][edge:][: count - 1], int(gap))
            edge += count - 1
        elif kind == "category":
            codes = np.array(
                [forms[positions[0]].code(n) for n in v["grid_levels"][level:][:count]]
            )
            yield Levels(positions[0], codes, v["grid_level_share"][level:][:count])
            level += count
        else:
            yield OneHot(tuple(positions))
