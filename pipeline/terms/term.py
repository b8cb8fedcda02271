"""Define a term, which is one part of a model's sum, and find a kind of term by its name."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import xarray as xr

from pipeline.data.column import Column, Form
from pipeline.data.unseen import KnownCategories
from pipeline.numerics.arrays import Array, HostArray
from pipeline.settings.kinds import TERMS, listed
from pipeline.terms.further_rows import FurtherRows

if TYPE_CHECKING:  # onnx is an extra
    from pipeline.numerics.onnx_graph import Graph, Tensor

# Costs are counted in operations at the rate of a matrix product. One core does so many a second.
SECOND = 1e11


class Term(ABC):
    """A term maps a table's rows to scores. Its module names it `TERM`.

    A block is rows × the table's columns, and a position is that of a column.
    """

    # Whether it sees a new category as it is, where other terms see the known ones in turn.
    knows_new_categories: ClassVar[bool] = False

    @property
    @abstractmethod
    def positions(self) -> Sequence[int]:
        """The columns that it reads."""

    @abstractmethod
    def scores(self, block: Array) -> Array:
        """Map a block to rows × the objective's width, in float64."""

    @abstractmethod
    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        """Lay it out as its group in the store, which names columns and categories in words."""

    @classmethod
    @abstractmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        """Make it again from its `variables`, for a table with these columns."""

    @abstractmethod
    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        """Add the nodes of `scores` to a graph."""

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        """The categories that it tells apart, by position: the code of each name."""
        return {}

    @property
    def texts(self) -> Sequence[int]:
        """The columns whose words it reads."""
        return ()

    def reading(self, columns: Sequence[Column]) -> Self:
        """Give the same term for the rows of a table, in whose lexicons their words are."""
        return self

    def telling_words(self, block: HostArray) -> Mapping[int, HostArray]:
        """For each of its `texts`, name the words that move each score most: rows × scores."""
        return {}

    def averaged(self) -> Sequence[KnownCategories]:
        """List the columns in which a new category is to be taken for the average known one."""
        return ()

    def joined_columns(self) -> Sequence[tuple[int, ...]]:
        """List the columns that mean something only together, so that no explanation parts them."""
        return ()

    @property
    def typical(self) -> Mapping[int, float]:
        """A usual value of each column for which it knows one, by position."""
        return {}

    def contributions(self, block: HostArray, typical: HostArray) -> HostArray:
        """Split the scores into rows × the table's columns and then a base × scores.

        By default the base is the score of the `typical` row, whose values become the row's one by
        one, in both orders. That gives Shapley values if columns act at most in pairs.
        """
        base, positions = self.scores(typical[None]), list(dict.fromkeys(self.positions))
        found = np.zeros((len(block), len(typical) + 1, base.shape[1]))
        found[:, -1] = base
        for order in positions, positions[::-1]:
            rows, before = np.tile(typical, (len(block), 1)), base
            for position in order:
                rows[:, position] = block[:, position]
                after = self.scores(rows)
                found[:, position] += (after - before) / 2
                before = after
        return found

    def continued(self, rows: FurtherRows) -> Self:
        """Learn further rows with the features that it has, or else stay as it is.

        Unless it is an offset, the model's level has moved already, by the rows' share of all.
        """
        return self

    def on(self, xp: Any) -> Self:
        """Move its large arrays to the device of that array library."""
        return self

    @property
    def summary(self) -> str:
        """It in a few words, for the report of a fit that has gone on."""
        return ""

    @property
    def figures(self) -> Mapping[str, float]:
        """Those of its learner's single numbers that further rows can change."""
        return {}

    @property
    def row_work(self) -> float:
        """The operations that one row's scores take."""
        return 0.0

    @property
    def row_values(self) -> int:
        """The size, for one row, of its largest ONNX tensor."""
        return 1


def named(name: str) -> type[Term]:
    """Load a kind of term that `settings/kinds.py` lists. The name may come from a store."""
    entry = listed(TERMS, name, "term")
    kind: type[Term] = importlib.import_module(f"{__package__}.{entry.term}").TERM
    return kind


def values(group: xr.Dataset) -> dict[str, HostArray]:
    """Give a stored group's arrays by name."""
    return {str(name): variable.values for name, variable in group.variables.items()}
