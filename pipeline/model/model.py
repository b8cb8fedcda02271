"""A model is a sum of terms and an objective. Tests, commands and estimators all predict by it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from pipeline.data import unseen
from pipeline.data.column import Column
from pipeline.data.history.lagging import History
from pipeline.data.unseen import KnownCategories
from pipeline.model.evidence import Evidence
from pipeline.model.intervals import Intervals
from pipeline.numerics.arrays import Array, HostArray, kept_on, namespace
from pipeline.objectives.objective import ClassObjective, Objective
from pipeline.terms.offset import Offset
from pipeline.terms.term import Term


@dataclass(frozen=True, eq=False)
class Fallback:
    """This model answers for the rows whose value in one column, such as an id, is not known."""

    position: int  # of that column
    known: HostArray  # as the table holds them
    names: Sequence[str] | None  # of the same ids, if they are text
    model: "Model"

    def is_needed(self, block: Array) -> Array:
        xp = namespace(block)
        return ~xp.isin(block[:, self.position], kept_on(xp, self.known))


@dataclass(frozen=True, eq=False)
class Model:
    """It maps a block, which is rows × the table's columns, to scores that its objective links.

    Before most terms see a row, each of its categories that they do not know is replaced by the
    known ones in turn, and the scores are averaged.
    """

    terms: Mapping[str, Term]  # by kind. Of two terms, the later knows more of a column
    objective: Objective
    intercept: HostArray = field(default_factory=lambda: np.zeros(1))
    intervals: Intervals | None = None
    fallback: Fallback | None = None  # for new ids, where ids carry the target
    history: History | None = None  # from which the columns of lags are filled in
    without_history: Fallback | None = None
    evidence: Evidence | None = None  # against which further rows are weighed

    @property
    def fallbacks(self) -> list[Fallback]:
        """The other models that answer for some rows. The first that a row needs gets it."""
        return [each for each in (self.without_history, self.fallback) if each]

    @property
    def classifier(self) -> ClassObjective | None:
        """The objective, if it is one for classes."""
        return self.objective if isinstance(self.objective, ClassObjective) else None

    @property
    def positions(self) -> list[int]:
        """The columns that its scores depend on, in the order of their first use."""
        found = [position for term in self.terms.values() for position in term.positions]
        for fallback in self.fallbacks:
            found += [*fallback.model.positions, fallback.position]
        return list(dict.fromkeys(found))

    @cached_property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        """The categories that it tells apart, by position: the code of each name."""
        parts = [term.levels for term in self.terms.values()]
        for fallback in self.fallbacks:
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
    def texts(self) -> list[int]:
        """The columns whose words it reads."""
        found = (position for term in self.terms.values() for position in term.texts)
        return sorted({*found, *(p for each in self.fallbacks for p in each.model.texts)})

    @property
    def averaging(self) -> list[Term]:
        """The terms that see the known categories in turn, in place of a new one."""
        return [term for term in self.terms.values() if not term.knows_new_categories]

    @property
    def direct(self) -> list[Term]:
        """The other terms, which see each row as it is."""
        return [term for term in self.terms.values() if term.knows_new_categories]

    @cached_property
    def averaged(self) -> Sequence[KnownCategories]:
        """The columns in which a new category is predicted as the average of the known ones."""
        found: list[KnownCategories] = []
        for term in self.averaging:
            levels = term.levels
            found = [*term.averaged(), *(each for each in found if each.position not in levels)]
        return found

    @property
    def row_work(self) -> float:
        """The operations that one row's scores take."""
        return sum(term.row_work for term in self.terms.values())

    def on(self, xp: Any) -> "Model":
        """Move its large arrays to the device of that array library."""
        return self._changed(lambda term: term.on(xp))

    def reading(self, columns: Sequence[Column]) -> "Model":
        """Give the same model for the rows of a table, in whose lexicons their words are."""
        return self._changed(lambda term: term.reading(columns)) if self.texts else self

    def with_history(self, history: History, other: "Model") -> "Model":
        """Give a model with lags their history, and the `other` model for rows that have none."""
        fallback = Fallback(history.lags.inputs.stop, np.ones(1), None, other)
        return replace(self, history=history, without_history=fallback)

    def scores(self, block: Array) -> Array:
        """Give rows × the objective's width."""

        def own(model: Model, rows: Array) -> Array:
            averaged = unseen.averaged(model._summed, rows, model.averaged)
            return sum((term.scores(rows) for term in model.direct), averaged)

        return self._routed(own, block)

    def offsets(self, block: Array) -> Array:
        """Give the part of the scores that is the rows' exposure and offset: rows × 1."""
        return Offset.among(self.terms).scores(block)

    def predictions(self, block: Array) -> Array:
        """Give rows × outputs: the values, or the probabilities."""
        return self.objective.linked(self.scores(block))

    def contributions(self, block: HostArray) -> HostArray:
        """Split the scores into rows × the table's columns and then a base × scores."""

        def own(model: Model, rows: HostArray) -> HostArray:
            typical = np.zeros(rows.shape[1])
            for term in model.terms.values():
                typical[list(term.typical)] = list(term.typical.values())
            averaged = unseen.averaged(partial(model._contributed, typical), rows, model.averaged)
            found = np.asarray(averaged).reshape(len(rows), len(typical) + 1, -1)
            for term in model.direct:
                found += term.contributions(rows, typical)
            return found

        scores, found = self.scores(block), np.asarray(self._routed(own, block))
        # The grids' scores are summed in float32. Their rounding is shared by the parts' sizes.
        sizes = abs(found)
        sizes[:, -1] = ~sizes[:, :-1].any(axis=1)
        rounding = (scores - found.sum(axis=1)) / sizes.sum(axis=1)
        return np.asarray(found + sizes * rounding[:, None])

    def telling_words(self, block: HostArray) -> HostArray:
        """Name the words that move each score most, as rows × `texts` × scores."""

        def own(model: Model, rows: HostArray) -> HostArray:
            found = np.full((len(rows), len(self.texts), self.objective.width), "", object)
            for term in model.terms.values():
                for position, named in term.telling_words(rows).items():
                    found[:, self.texts.index(position)] = named
            return found

        return np.asarray(self._routed(own, block))

    def bounds(self, block: HostArray, predictions: HostArray, level: float) -> HostArray:
        """Give each interval's ends, as rows × 2 × outputs. The model must have intervals."""

        def own(model: Model, rows: HostArray, predictions: HostArray) -> HostArray:
            intervals = model.intervals or self.intervals
            assert intervals
            return intervals.bounds(rows, predictions, level, model.codes)

        return np.asarray(self._routed(own, block, predictions))

    def _summed(self, block: Array) -> Array:
        intercept = namespace(block).asarray(self.intercept)
        start = intercept + namespace(block).zeros((len(block), self.objective.width))
        return sum((term.scores(block) for term in self.averaging), start)

    def _changed(self, change: Callable[[Term], Term]) -> "Model":
        """Change every term, those of the fallbacks too."""
        fallback, plain = (
            each and replace(each, model=each.model._changed(change))
            for each in (self.fallback, self.without_history)
        )
        terms = {name: change(term) for name, term in self.terms.items()}
        return replace(self, terms=terms, fallback=fallback, without_history=plain)

    def _contributed(self, typical: HostArray, block: HostArray) -> HostArray:
        """Split what `_summed` gives, and flatten the parts of each row."""
        found = np.zeros((len(block), len(typical) + 1, self.objective.width))
        found[:, -1] = self.intercept
        for term in self.averaging:
            found += term.contributions(block, typical)
        return found.reshape(len(block), -1)

    def _routed(self, answer: Callable[..., Array], block: Array, *beside: Array) -> Array:
        """Call answer(model, rows, ...) with this model or a fallback, as each row needs."""
        for fallback in self.fallbacks:
            if (needed := fallback.is_needed(block)).any():
                break
        else:
            return answer(self, block, *beside)
        xp = namespace(block)
        sides = xp.flatnonzero(~needed), xp.flatnonzero(needed)
        parts = [
            model._routed(answer, *(each[side] for each in (block, *beside)))
            for model, side in zip((self, fallback.model), sides, strict=True)
            if len(side)
        ]
        return xp.concatenate(parts)[xp.concatenate(sides).argsort()]
