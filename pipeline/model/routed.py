"""Where ids carry the score, rows with an id that the model does not know get a fallback model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.model.model import Model
from pipeline.model.links import Link
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host

_PREFIX = "fallback_"


@dataclass(frozen=True, eq=False)
class Routed:
    """This term gives the outputs of `usual` where a row's id is known, and else of `fallback`."""

    position: int  # of the ids' column
    known: HostArray  # as the table holds them
    is_text: bool
    usual: Model
    fallback: Model

    def model(self) -> Model:
        """Make the model that has this term alone."""
        link = self.usual.link
        if link and self.joins_logits:
            link = Link("softmax", None, link.class_weights)
        return Model((self,), link, ())

    @property
    def joins_logits(self) -> bool:
        """Whether each model's own link comes first, since the two may differ."""
        return bool(self.usual.link and self.usual.link.name != "linear")

    @property
    def positions(self) -> Sequence[int]:
        return [*self.usual.positions, *self.fallback.positions, self.position]

    @property
    def codes(self) -> Mapping[int, HostArray]:
        ids = {self.position: self.known} if self.is_text else {}
        return {**self.fallback.codes, **self.usual.codes, **ids}

    def on(self, xp: Any) -> "Routed":
        return replace(self, usual=self.usual.on(xp), fallback=self.fallback.on(xp))

    def knows(self, block: Array) -> HostArray:
        return np.isin(to_host(block[:, self.position]), self.known)

    def outputs(self, block: Array) -> Array:
        xp, knows = namespace(block), self.knows(block)
        if knows.all() or not knows.any():
            return self._outputs(self.usual if knows.all() else self.fallback, block)
        sides = np.flatnonzero(knows), np.flatnonzero(~knows)
        models = self.usual, self.fallback
        parts = [self._outputs(m, block[xp.asarray(s)]) for m, s in zip(models, sides, strict=True)]
        return xp.concatenate(parts)[xp.asarray(np.concatenate(sides).argsort())]

    def _outputs(self, model: Model, block: Array) -> Array:
        scores = model.scores(block)
        return model.link.logits(scores) if model.link and self.joins_logits else scores


def variables(fallback: xr.Dataset, column: Column, known: HostArray) -> xr.Dataset:
    """Lay out a fallback's own variables and the known ids, to lie beside the usual model's."""
    ids = known
    if column.text:
        by_code = {column.code(name): name for name in column.named()}
        ids = np.array([by_code[code] for code in known.tolist()], object)
    about = {"column": column.name, "model": fallback.attrs}
    return prefixed(fallback).assign(known_ids=("known_id", ids)).assign_attrs(fallback=about)


def prefixed(variables: xr.Dataset) -> xr.Dataset:
    """Rename a fallback's variables and dimensions, apart from the outputs that it shares."""
    own = {*map(str, variables.variables), *map(str, variables.dims)} - {"output"}
    return variables.rename({name: _PREFIX + name for name in own}).drop_attrs()


def stored_fallback(step: xr.Dataset) -> xr.Dataset:
    """Give the fallback's variables, laid out as those of any other model."""
    own = step[[name for name in map(str, step.variables) if name.startswith(_PREFIX)]]
    names = {*map(str, own.variables), *map(str, own.dims)}
    plain = own.rename({name: name.removeprefix(_PREFIX) for name in names})
    plain.attrs = step.attrs["fallback"]["model"]
    return plain.assign_coords(output=step["output"])


def stored(step: xr.Dataset, forms: Sequence[Form], usual: Model, fallback: Model) -> Routed:
    position = [form.name for form in forms].index(step.attrs["fallback"]["column"])
    form, ids = forms[position], step["known_ids"].values
    known = np.array([form.code(name) for name in ids.tolist()]) if form.text else ids
    return Routed(position, known, form.text, usual, fallback)
