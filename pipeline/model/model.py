"""A model is a sum of terms and a link. Tests, commands and estimators all predict through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

from pipeline.data import unseen
from pipeline.data.unseen import KnownCategories
from pipeline.model.links import Link
from pipeline.numerics.arrays import Array, HostArray


class Term(Protocol):
    """A map from a table's rows to random features, with the coefficients of those features."""

    @property
    def positions(self) -> Sequence[int]:
        """The columns of the table that it reads."""

    @property
    def codes(self) -> Mapping[int, HostArray]:
        """The codes of the categories that it tells apart, by their column's position."""

    def outputs(self, block: Array) -> Array:
        """Map rows × the table's columns to rows × outputs, in float64."""

    def on(self, xp: Any) -> Self:
        """Move its large arrays to the device of that array library."""


@dataclass(frozen=True)
class Model:
    terms: tuple[Term, ...]
    link: Link | None  # None for regression, where the sum is the prediction
    # The columns in which a new category is predicted as the average of the known ones.
    categories: Sequence[KnownCategories]

    @property
    def positions(self) -> list[int]:
        """The columns of the table that any term reads, in the order of their first use."""
        return list(dict.fromkeys(position for term in self.terms for position in term.positions))

    @property
    def codes(self) -> Mapping[int, HostArray]:
        """The categories that it tells apart. Of two terms, the later knows more of a column."""
        return {position: own for term in self.terms for position, own in term.codes.items()}

    def on(self, xp: Any) -> "Model":
        return replace(self, terms=tuple(term.on(xp) for term in self.terms))

    def scores(self, block: Array) -> Array:
        """Sum the terms over a block of the table, as rows × outputs."""
        return unseen.averaged(self._summed, block, self.categories)

    def _summed(self, block: Array) -> Array:
        first, *others = (term.outputs(block) for term in self.terms)
        return sum(others, first)
