"""Cut a table into the blocks of training or test rows that a fit reads, in their own units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data import resident
from pipeline.data.column import Column
from pipeline.data.features import MOST_CATEGORIES, Features
from pipeline.data.history.lagging import lagged
from pipeline.data.problem import Problem, noise_columns
from pipeline.data.sources.catalog import Entry
from pipeline.data.splitting import time_order
from pipeline.data.splitting.arranging import arranged
from pipeline.data.splitting.split import SPAN, Split
from pipeline.data.table import cut
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.moments import Moments
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit

_PILOT_ROWS = 4096
# Small tables are still cut this finely, to give every worker something, unless blocks get short.
_BLOCKS = 16
_SHORT_BLOCK = 16 * SPAN
_BLOCK_CELLS = 2**22


@dataclass(frozen=True)
class Examples:
    """Examples are rows to learn from: x (rows, features), y (rows, outputs), weight (rows,)."""

    x: Array
    y: Array  # a class is a row of 0s with one 1
    weight: Array

    def __add__(self, other: "Examples") -> "Examples":
        pairs = (self.x, other.x), (self.y, other.y), (self.weight, other.weight)
        return Examples(*map(np.concatenate, pairs))

    def __getitem__(self, chosen: Array) -> "Examples":
        return Examples(self.x[chosen], self.y[chosen], self.weight[chosen])

    def moved(self, move: Callable[[Array], Array]) -> "Examples":
        return Examples(move(self.x), move(self.y), move(self.weight))

    def weighing(self) -> "Examples":
        """Leave out the rows of weight 0, whose values must not even set a scale."""
        return self if self.weight.all() else self[self.weight > 0]


@dataclass(frozen=True)
class Survey:
    """A survey holds what one pass over the training rows gives: statistics, and a sample."""

    inputs: Moments
    targets: Moments
    weight: float
    class_weight: HostArray  # the sum of each class's sample weights
    pilot: Examples
    table_rows: HostArray  # the pilot's, with the table's own columns

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.inputs + other.inputs,
            self.targets + other.targets,
            self.weight + other.weight,
            self.class_weight + other.class_weight,
            self.pilot + other.pilot,
            np.concatenate([self.table_rows, other.table_rows]),
        )


@dataclass(frozen=True)
class Blocks:
    """This view of a table reads any block's training or test rows, on any worker."""

    problem: Problem
    features: Features
    split: Split
    noise_inputs: int = 0
    gpu: bool = False
    given: Problem | None = None  # as the user posed it, if rows were then left out or moved
    outer: "Blocks | None" = None  # if these are a fold of that one's training rows
    texts: tuple[int, ...] = ()  # the columns whose words are learned
    # Maps table rows to the y and the weights that their examples get in place of their own.
    response: Callable[[Array], tuple[Array, Array]] | None = None

    @classmethod
    def of(cls, step: Fit, problem: Problem, entry: Entry | None) -> "Blocks":
        """Split a problem for this step, and keep only the rows that the fit uses."""
        problem = replace(problem, wild=()) if step.keep_wild else problem.without_wild()
        problem = time_order.with_time(step, problem, entry)
        problem = lagged(step, problem).at(step.levels).in_segments()
        features = problem.features(step.inputs, step.noise_inputs)
        usable, split = arranged(step, problem, entry)
        moved = split.by or split.unusable_rows or split.copies_of_tests
        given, texts = problem if moved else None, problem.texts(step.inputs)
        if not step.wanted_grids:  # a layer that is asked for is alone, unless a column needs more
            columns = problem.table.columns
            texts = tuple(p for p in texts if columns[p].is_prose or columns[p].stated)
        return cls(usable, features, split, step.noise_inputs, given=given, texts=texts)

    def row_name(self, row: int) -> str:
        """Give a row's number in the user's table, counted from 1."""
        if self.given is None:
            return str(row + 1)
        if (own := self.given.table.row_of(self.problem.table, row)) is not None:
            return str(own + 1)
        assert self.given.test is not None
        return f"{(self.given.test.row_of(self.problem.table, row) or 0) + 1} of test_data"

    def holding(self, *, test: bool) -> dict[range, int]:
        """Count the test or training rows of each block that has any, whatever the cluster."""
        blocks = cut(range(self.problem.rows), self._block_rows())
        count = self.split.tests_in if test else self.split.trains_in
        return {block: rows for block in blocks if (rows := count(block))}

    def blocks_in(self, run: range) -> list[range]:
        """Cut a run of whole blocks into those that have training rows."""
        return [block for block in cut(run, self._block_rows()) if self.split.trains_in(block)]

    @property
    def columns(self) -> list[Column]:
        """The columns of `table_rows`: the table's, and then any of noise."""
        return [*self.problem.table.columns, *noise_columns(self.noise_inputs)]

    def ahead(self, blocks: Sequence[range]) -> Iterator[range]:
        """Yield each block, and on a GPU read ahead. A CPU worker has no idle core for that."""
        return resident.ahead(self.problem.table, blocks) if self.gpu else iter(blocks)

    def read(self, block: range, *, test: bool, sample: HostArray | None = None) -> Examples:
        """Read a block's test or training rows, or those of them that `sample` picks."""
        return self.examples(self.table_rows(block, test=test, sample=sample))

    def table_rows(self, block: range, *, test: bool, sample: HostArray | None = None) -> Array:
        """Read the same rows as `read` does, with the table's own columns."""
        rows = self._whole(block)
        xp = namespace(rows)
        if self.noise_inputs:
            rng = generator(self.split.seed, "noise", block.start)
            noise = xp.asarray(rng.standard_normal((self.noise_inputs, len(rows))))
            rows = xp.concatenate([rows, noise.T], axis=1)
        chosen = self.split.places(block, rows, test=test)
        chosen = chosen if sample is None else chosen[sample]
        return rows[xp.asarray(chosen)] if len(chosen) < len(rows) else rows

    def row_numbers(self, block: range, *, test: bool) -> HostArray:
        """Give the places in the table of the rows that `read` gives."""
        return block.start + self.split.places(block, self._whole(block), test=test)

    def examples(self, rows: Array) -> Examples:
        if self.response:
            return Examples(self.features.of(rows), *self.response(rows))
        return Examples(self.features.of(rows), self.targets(rows), self.problem.weights(rows))

    def targets(self, rows: Array) -> Array:
        problem, xp = self.problem, namespace(rows)
        if problem.classes is None:
            return rows.take(xp.asarray(problem.targets * (len(problem.levels) or 1)), axis=1)
        return (problem.labels(rows)[:, None] == xp.arange(problem.outputs)).astype(float)

    def survey(self, block: range, table_rows: Array) -> Survey:
        """Survey a block's training rows."""
        sample = namespace(table_rows).asarray(self.split.sample(block, _PILOT_ROWS, "pilot"))
        rows, pilot = self._weighing(table_rows), self._weighing(table_rows[sample])
        y, weight = self.targets(rows), self.problem.weights(rows)
        sampled = self.examples(pilot).moved(to_host), to_host(pilot)
        weights = float(weight.sum()), to_host(weight @ y)
        return Survey(self.features.moments(rows), Moments.of(y), *weights, *sampled)

    def _weighing(self, rows: Array) -> Array:
        return rows if self.problem.weight is None else rows[self.problem.weights(rows) > 0]

    def all_training(self) -> "Blocks":
        """View the same table with every row as a training row, even those outside a fold."""
        split = self.outer.all_training().split if self.outer else self.split.all_training()
        return replace(self, split=split, outer=None)

    def keeping(self, features: HostArray) -> "Blocks":
        return replace(self, features=self.features[features])

    def _whole(self, block: range) -> Array:
        table = self.problem.table
        return resident.read(table, block) if self.gpu else table.read(block)

    def _block_rows(self) -> int:
        problem = self.problem
        share = 2 ** ((problem.rows - 1) // _BLOCKS).bit_length()
        fits = 2 ** (_BLOCK_CELLS // self._cells_in_a_row()).bit_length() // 2
        return int(max(SPAN, min(max(share, _SHORT_BLOCK), fits, problem.table.chunk_rows)))

    def _cells_in_a_row(self) -> int:
        """Bound a row's width from the table's columns, so that all steps get the same blocks."""
        columns = self.problem.table.columns
        counts = (len(c.levels or ()) if c.text and not c.identifier else 1 for c in columns)
        return sum(min(count, MOST_CATEGORIES) for count in counts) + self.problem.outputs
