"""A model is a sum of terms and an objective. Tests, commands and estimators all predict by it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.data import unseen
from pipeline.data.unseen import KnownCategories
from pipeline.model.intervals import Intervals
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.objectives.objective import ClassObjective, Objective
from pipeline.terms.term import Batch, Term


@dataclass(frozen=True, eq=False)
class Fallback:
    """Where ids carry the target, this model answers for the rows whose id is not known."""

    position: int  # of the ids' column
    known: HostArray  # as the table holds them
    names: Sequence[str] | None  # of the same ids, if they are text
    model: "Model"

    def is_needed(self, block: Array) -> HostArray:
        return ~np.isin(to_host(block[:, self.position]), self.known)


@dataclass(frozen=True, eq=False)
class Model:
    """It maps a block, which is rows × the table's columns, to scores that its objective links.

    Before the terms see a row, each of its categories that they do not know is replaced by the
    known ones in turn, and the scores are averaged.
    """

    terms: Mapping[str, Term]  # by kind. Of two terms, the later knows more of a column
    objective: Objective
    intercept: HostArray = field(default_factory=lambda: np.zeros(1))
    intervals: Intervals | None = None
    fallback: Fallback | None = None

    @property
    def classifier(self) -> ClassObjective | None:
        """The objective, if it is one for classes."""
        return self.objective if isinstance(self.objective, ClassObjective) else None

    @property
    def positions(self) -> list[int]:
        """The columns that its scores depend on, in the order of their first use."""
        found = [position for term in self.terms.values() for position in term.positions]
        if self.fallback:
            found += [*self.fallback.model.positions, self.fallback.position]
        return list(dict.fromkeys(found))

    @cached_property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        """The categories that it tells apart, by position: the code of each name."""
        parts = [term.levels for term in self.terms.values()]
        if fallback := self.fallback:
            ids = dict(zip(fallback.names or (), fallback.known.tolist(), strict=False))
            parts += [fallback.model.levels, {fallback.position: ids} if ids else {}]
        found: dict[int, dict[str, float]] = {}
        for position, own in (pair for part in parts for pair in part.items()):
            found.setdefault(position, {}).update(own)
        return found

    @cached_property
    def codes(self) -> Mapping[int, HostArray]:
        return {position: np.array([*own.values()]) for position, own in self.levels.items()}

    @cached_property
    def averaged(self) -> Sequence[KnownCategories]:
        """The columns in which a new category is predicted as the average of the known ones."""
        found: list[KnownCategories] = []
        for term in self.terms.values():
            levels = term.levels
            found = [*term.averaged(), *(each for each in found if each.position not in levels)]
        return found

    @property
    def row_work(self) -> float:
        """The operations that one row's scores take."""
        return sum(term.row_work for term in self.terms.values())

    def on(self, xp: Any) -> "Model":
        """Move its large arrays to the device of that array library."""
        fallback = self.fallback and replace(self.fallback, model=self.fallback.model.on(xp))
        return replace(self, terms={n: t.on(xp) for n, t in self.terms.items()}, fallback=fallback)

    def scores(self, block: Array) -> Array:
        """Give rows × the objective's width."""
        return self._routed(
            lambda model, rows: unseen.averaged(model._summed, rows, model.averaged), block
        )

    def predictions(self, block: Array) -> Array:
        """Give rows × outputs: the values, or the probabilities."""
        return self.objective.linked(self.scores(block))

    def radii(self, block: HostArray, predictions: HostArray, level: float) -> HostArray:
        """Give half the width of each prediction's interval. The model must have intervals."""

        def own(model: Model, rows: HostArray, predictions: HostArray) -> HostArray:
            intervals = model.intervals or self.intervals
            assert intervals
            return intervals.radii(rows, predictions, level)

        return np.asarray(self._routed(own, block, predictions))

    def continued(self, block: HostArray, y: HostArray, weight: HostArray, share: float) -> "Model":
        """Let each term in turn learn further rows, which are this share of all rows so far."""
        model, own = self, np.ones(len(block), bool)
        if fallback := self.fallback:
            other, own = (
                fallback.model.continued(block, y, weight, share),
                ~fallback.is_needed(block),
            )
            model = replace(model, fallback=replace(fallback, model=other))
        for name, term in self.terms.items() if own.any() else ():
            rows = block[own], y[own], weight[own], model.scores(block[own])
            learned = term.continued(Batch(*rows, self.objective, share))
            model = replace(model, terms={**model.terms, name: learned})
        return model

    def _summed(self, block: Array) -> Array:
        intercept = namespace(block).asarray(self.intercept)
        return sum((term.scores(block) for term in self.terms.values()), intercept)

    def _routed(self, answer: Callable[..., Array], block: Array, *beside: Array) -> Array:
        """Call answer(model, rows, ...) with this model or its fallback, as each row needs."""
        if not self.fallback or not (needed := self.fallback.is_needed(block)).any():
            return answer(self, block, *beside)
        xp, sides = namespace(block), (np.flatnonzero(~needed), np.flatnonzero(needed))
        parts = [
            answer(model, *(each[xp.asarray(side)] for each in (block, *beside)))
            for model, side in zip((self, self.fallback.model), sides, strict=True)
            if len(side)
        ]
        return xp.concatenate(parts)[xp.asarray(np.concatenate(sides).argsort())]
