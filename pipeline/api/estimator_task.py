"""Gather the rows that a program gives an estimator into a table, and pose its problem."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from pipeline.api import target_columns
from pipeline.api.collections import Partitions
from pipeline.api.inputs import checked_weights
from pipeline.cli import command
from pipeline.data import words
from pipeline.data.cache import cached, inventory, shards
from pipeline.data.classes import Classes
from pipeline.data.column import Column, Form
from pipeline.data.judging.settling import NamedColumns
from pipeline.data.parsing import frames
from pipeline.data.parsing.matching import WEIGHT_ROLE, Expected
from pipeline.data.problem import Problem
from pipeline.data.splitting.split import Split
from pipeline.data.table import Segment, Table, joined
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Data, Fit
from pipeline.system import storage
from pipeline.system.storage import Place

Encode = Callable[[HostArray], HostArray]  # from the targets as they are given, to numbers
# The settings of `Data` by which an estimator names columns of its inputs.
NAMED = ("time", "groups", "series", "exposure", "offset")


@dataclass(frozen=True)
class EstimatorTask:
    """This is what an estimator was asked to learn, in the settings that the command would have.

    Its tables have the inputs, then the targets, and then any sample weights.
    """

    step: Fit
    data: Data  # its weight is the name for the sample weights of any rows that have them
    targets: tuple[Form, ...]
    classes: Classes

    @classmethod
    def of(
        cls,
        step: Fit,
        data: Data,
        inputs: Sequence[str],
        targets: tuple[Form, ...],
        classes: Classes = None,
        weights: Any = None,
    ) -> "EstimatorTask":
        """Complete the settings, for inputs with these names."""

        def counted(setting: str, wanted: Any) -> Any:
            """Count a position among the inputs, since further columns will follow them."""
            if isinstance(wanted, list | tuple):
                return [counted(setting, each) for each in wanted]
            return words.position(inputs, wanted, setting) if isinstance(wanted, int) else wanted

        names = [form.name for form in targets]
        weight = next(filter(None, target_columns.names_in(weights)), "sample_weight")
        data = replace(
            data,
            target=names if names[1:] else names[0],
            task="classification" if classes else "regression",
            weight=target_columns.unused(weight, [*inputs, *names]),
            **{setting: counted(setting, getattr(data, setting)) for setting in NAMED},
        )
        return cls(step, data, targets, classes)

    def read(
        self, x: Any, y: HostArray, like: Sequence[Column] | None, weights: Any = None
    ) -> Table:
        """Join inputs, targets and any weights in one table. A class comes as its position.

        `like` are earlier rows' columns. With None, these rows also settle the spellings.
        """
        if like is None:
            table = self.read(x, y, (), weights)
            return self._spelled(table, lambda forms: self.read(x, y, forms, weights))
        forms, count = tuple(column.form for column in self.inputs(like)), len(self.targets)
        expected = Expected(forms, "the first batch") if forms else None
        inputs = frames.table(x, self.data.reading, expected)
        if y.size != inputs.rows * count:
            raise InputError(f"y has the shape {y.shape}. Give {count} for each row, as before.")
        given = zip(self.targets, y.reshape(-1, count).astype(float).T, strict=True)
        targets, held = zip(
            *(target_columns.held(*each, self.classes) for each in given), strict=True
        )
        table = Table(
            (*inputs.columns, *targets), held=np.column_stack([np.asarray(inputs.held), *held])
        )
        return table if weights is None else self.weighted(table, weights)

    def inputs(self, columns: Sequence[Column]) -> list[Column]:
        """Pick from a table's columns those that came from X."""
        return [column for column in columns if column.role != WEIGHT_ROLE][: -len(self.targets)]

    @property
    def weight(self) -> Column:
        return Column(str(self.data.weight), role=WEIGHT_ROLE)

    def weighted(self, table: Table, weights: Any) -> Table:
        held = np.column_stack([np.asarray(table.held), checked_weights(weights, table.rows)])
        return Table((*table.columns, self.weight), held=held)

    def _spelled(self, table: Table, read: Callable[[Sequence[Column]], Table]) -> Table:
        """Keep apart the spellings that differ in meaning. `read` gives the rows again."""

        def reread(forms: Sequence[Form]) -> Table:
            return read([Column(**vars(form)) for form in forms])

        return NamedColumns.of(table, self.data_of(table)).spelled(table, reread)[0]

    @contextmanager
    def ingested(
        self, x: Partitions, y: Any, weights: Any, encode: Encode, like: Sequence[Column]
    ) -> Iterator[tuple[Table, Place]]:
        """Have the workers write their rows into a scratch folder, which is given too."""
        parts, names = list(x.with_targets(y, weights)), map(str, itertools.count())
        cache = storage.place(command.usual_cache())
        with inventory.in_use(cache), inventory.scratch(cache) as folder:
            entry = folder / cached.TABLES / "rows"  # as in a cache, where lags are put beside it

            def read(columns: Sequence[Column]) -> Table:
                ingest = delayed(partial(self._written, encode, columns))
                return joined(compute(*(ingest(*part, entry / next(names)) for part in parts)))

            yield self._spelled(read(like), read), folder

    def _written(
        self, encode: Encode, like: Sequence[Column], x: Any, y: Any, weights: Any, path: Place
    ) -> Table:
        read = self.read(x, encode(y), like, weights)
        shard = shards.write(path, [np.asarray(read.held)], len(read.columns), first=False)
        columns = (column.spilled(path, place) for place, column in enumerate(read.columns))
        return Table(tuple(columns), (Segment.whole(shard),))

    def data_of(self, table: Table) -> Data:
        """Give the settings of a table that `read` gave, which may lack weights."""
        return replace(self.data, weight=None) if weight_position(table) is None else self.data

    def judged(self, table: Table) -> Table:
        """Mark the columns from which nothing can be learned, in a table that has all the rows."""
        return NamedColumns.of(table, self.data_of(table)).judged(table)

    def problem(self, table: Table) -> Problem:
        """Pose the problem of a table that `read` gave."""
        targets = tuple(range(len(unweighted(table)))[-len(self.targets) :])
        return Problem.of(table, self.data_of(table), targets, self.classes).at(self.step.levels)


def all_training(table: Table, seed: int = 0) -> Split:
    """Give the split in which no row is kept for testing."""
    return Split(table.rows, 0, random=False, seed=seed)


def weight_position(table: Table) -> int | None:
    return len(table.columns) - 1 if table.columns[-1].role == WEIGHT_ROLE else None


def unweighted(table: Table) -> tuple[Column, ...]:
    return table.columns[: weight_position(table)]
