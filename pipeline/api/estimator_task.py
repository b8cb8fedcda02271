"""Gather the rows that a program gives an estimator into a table, and pose its problem."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from dask.base import compute
from dask.delayed import delayed

from pipeline.api.collections import Partitions
from pipeline.api.inputs import checked_weights
from pipeline.cli import command
from pipeline.data.cache import inventory, shards
from pipeline.data.column import Column, Form
from pipeline.data.judging import spellings
from pipeline.data.parsing import frames
from pipeline.data.parsing.matching import Expected
from pipeline.data.problem import Problem
from pipeline.data.splitting.split import Split
from pipeline.data.table import Segment, Table, joined
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit, Reading
from pipeline.system import storage
from pipeline.system.storage import Place

Encode = Callable[[HostArray], HostArray]  # from the targets as they are given, to numbers
# Rows that have sample weights have them in this column, after the targets.
WEIGHT = Column("weight ")


@dataclass(frozen=True)
class EstimatorTask:
    """This is what an estimator was asked to learn: its settings, and the shape of its targets."""

    step: Fit
    targets: int  # the last so many columns. A class is its position among the classes
    classes: int | None

    def read(
        self, x: Any, y: HostArray, like: Sequence[Column] | None, weights: Any = None
    ) -> Table:
        """Join inputs, targets and any weights in one table.

        `like` are earlier rows' columns. With None, these rows also settle the spellings.
        """
        if like is None:
            table = self.read(x, y, (), weights)
            return self._settled(table, lambda forms: self.read(x, y, forms, weights))
        forms = tuple(column.form for column in like[: -self.targets])
        inputs = frames.table(x, Reading(), Expected(forms, "the first batch") if forms else None)
        if y.size != inputs.rows * self.targets:
            raise InputError(
                f"y has the shape {y.shape}. Give {self.targets} for each row, as before."
            )
        # No input's name ends in a space.
        targets = (
            Column(f"y{i} ", low=own.min(initial=np.inf), high=own.max(initial=-np.inf))
            for i, own in enumerate(y.reshape(-1, self.targets).astype(float).T)
        )
        columns = (*inputs.columns, *targets)
        table = Table(columns, held=np.column_stack([np.asarray(inputs.held), y]))
        return table if weights is None else weighted(table, checked_weights(weights, table.rows))

    def _settled(self, table: Table, read: Callable[[Sequence[Column]], Table]) -> Table:
        """Keep apart the spellings that differ in meaning. `read` gives the rows again."""
        width = len(unweighted(table))

        def reread(forms: Sequence[Form]) -> Table:
            return read([Column(**vars(form)) for form in forms[:width]])

        return spellings.settled(table, self.problem(table).targets, reread)

    @contextmanager
    def ingested(
        self, x: Partitions, y: Any, weights: Any, encode: Encode, like: Sequence[Column]
    ) -> Iterator[tuple[Table, Place]]:
        """Have the workers write their rows into a scratch folder, which is given too."""
        parts, names = list(x.with_targets(y, weights)), map(str, itertools.count())
        cache = storage.place(command.usual_cache())
        with inventory.in_use(cache), inventory.scratch(cache) as folder:

            def read(columns: Sequence[Column]) -> Table:
                ingest = delayed(partial(self._written, encode, columns))
                return joined(compute(*(ingest(*part, folder / next(names)) for part in parts)))

            yield self._settled(read(like), read), folder

    def _written(
        self, encode: Encode, like: Sequence[Column], x: Any, y: Any, weights: Any, path: Place
    ) -> Table:
        read = self.read(x, encode(y), like, weights)
        shard = shards.write(path, [np.asarray(read.held)], len(read.columns), first=False)
        return Table(read.columns, (Segment.whole(shard),))

    def problem(self, table: Table) -> Problem:
        """Pose the problem of a table that `read` gave."""
        targets = tuple(range(len(unweighted(table)))[-self.targets :])
        classes = None if self.classes is None else tuple(range(self.classes))
        problem = Problem(table, table.rows, targets, weight_position(table), classes)
        return problem.at(self.step.levels)


def all_training(table: Table, seed: int = 0) -> Split:
    """Give the split in which no row is kept for testing."""
    return Split(table.rows, 0, random=False, seed=seed)


def weight_position(table: Table) -> int | None:
    return len(table.columns) - 1 if table.columns[-1].name == WEIGHT.name else None


def unweighted(table: Table) -> tuple[Column, ...]:
    return table.columns[: weight_position(table)]


def weighted(table: Table, weights: HostArray) -> Table:
    return Table((*table.columns, WEIGHT), held=np.column_stack([np.asarray(table.held), weights]))
