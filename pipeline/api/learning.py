"""Fit rows that a program supplies, all at once or a batch at a time, by the workflows' solvers."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from dask.base import compute
from dask.delayed import delayed
from distributed import get_client

from pipeline.api import wild_batches
from pipeline.api.collections import Partitions
from pipeline.api.inputs import checked_weights
from pipeline.cluster.runner import Runner
from pipeline.cluster.workers import Workers
from pipeline.data.blocks import Blocks
from pipeline.data.cache import inventory, shards
from pipeline.data.column import Column, Form
from pipeline.data.judging import row_numbers, spellings, wild_targets
from pipeline.data.parsing import frames
from pipeline.data.parsing.matching import Expected
from pipeline.data.problem import Problem
from pipeline.data.splitting import repeats
from pipeline.data.splitting.sieves import UsableRows
from pipeline.data.splitting.split import Split
from pipeline.data.table import Segment, Table, joined
from pipeline.errors import InputError
from pipeline.fitting.trainer import train
from pipeline.model import groups
from pipeline.model.model import Model
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.objectives.indicators import Indicators
from pipeline.objectives.objective import Objective
from pipeline.objectives.squared import Squared
from pipeline.settings import Fit, Reading, solver_of
from pipeline.store.model_groups import Groups
from pipeline.store.models import ModelRecord
from pipeline.system.in_process import InProcess
from pipeline.system.passes import Passes, fold
from pipeline.system.storage import Place
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.trained import TrainedDense

# Batches wait until there are enough rows to choose a layer on, and longer for a class to appear.
_SETTLING_ROWS, _MOST_WAITING = 4096, 65_536
_Encode = Callable[[HostArray], HostArray]
# Rows that have sample weights have them in this column, after the targets.
WEIGHT = Column("weight ")


@dataclass(frozen=True)
class Task:
    """What an estimator was asked to learn: its settings, and the shape of its targets."""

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
        return table if weights is None else _weighted(table, checked_weights(weights, table.rows))

    def _settled(self, table: Table, read: Callable[[Sequence[Column]], Table]) -> Table:
        """Keep apart the spellings that differ in meaning. `read` gives the rows again."""
        width = len(_unweighted(table))

        def reread(forms: Sequence[Form]) -> Table:
            return read([Column(**vars(form)) for form in forms[:width]])

        return spellings.settled(table, self.problem(table).targets, reread)

    @contextmanager
    def ingested(
        self,
        x: Partitions,
        y: Any,
        weights: Any,
        encode: _Encode,
        like: Sequence[Column],
        cache: Place,
    ) -> Iterator[tuple[Table, Place]]:
        """Have the workers write their rows into a scratch folder, which is given too."""
        parts, names = list(x.with_targets(y, weights)), map(str, itertools.count())
        with inventory.in_use(cache), inventory.scratch(cache) as folder:

            def read(columns: Sequence[Column]) -> Table:
                ingest = delayed(partial(self._written, encode, columns))
                return joined(compute(*(ingest(*part, folder / next(names)) for part in parts)))

            yield self._settled(read(like), read), folder

    def learned_from(
        self,
        x: Partitions,
        y: Any,
        weights: Any,
        encode: _Encode,
        like: Sequence[Column],
        cache: Place,
    ) -> "Learned":
        """Fit partitions out of core, as a file's rows are."""
        with self.ingested(x, y, weights, encode, like, cache) as (table, folder):
            try:
                client = get_client()
            except ValueError:
                return self.learned(table, InProcess())
            with Workers(client, cache) as workers:
                workers.check_cache(folder)
                return self.learned(
                    table, Runner(workers.link, "estimator", workers.gpu), workers.gpu
                )

    def _written(
        self, encode: _Encode, like: Sequence[Column], x: Any, y: Any, weights: Any, path: Place
    ) -> Table:
        read = self.read(x, encode(y), like, weights)
        shard = shards.write(path, [np.asarray(read.held)], len(read.columns), first=False)
        return Table(read.columns, (Segment.whole(shard),))

    def problem(self, table: Table) -> Problem:
        targets = tuple(range(len(_unweighted(table)))[-self.targets :])
        classes = None if self.classes is None else tuple(range(self.classes))
        return Problem(table, table.rows, targets, _weight_position(table), classes)

    def learned(self, table: Table, passes: Passes, gpu: bool = False) -> "Learned":
        if table.rows < 2:
            raise InputError("X has 1 sample. Give it at least two.")
        problem = self.problem(row_numbers.left_out(table.judged(), self.problem(table).targets))
        problem, given = replace(problem, copied=repeats.copied_columns(problem)), None
        if not self.step.keep_wild and (problem := wild_targets.found(problem)).wild:
            given = problem.without_wild()
            [table] = given.table.sifted(UsableRows(given.targets))
            problem = replace(problem, table=table, rows=table.rows)
        split = all_training(table, self.step.seed)
        raw = Blocks(problem, problem.features(), split, gpu=gpu, given=given)
        trained, columns = next(train(passes, [self.step], raw)), _unweighted(problem.table)
        model, doubts = (
            groups.written(trained.model, columns, problem.output_labels),
            trained.doubts(False),
        )
        if not isinstance(dense := trained.learners.get("dense"), TrainedDense):
            return Learned(self, columns, None, tuple(doubts), model=model)
        training, gram = dense.training, None
        if solver_of(training.step.solver).keeps_gram:
            gram = passes.call("solve", _gram, dense.candidates).result()
        weights = getattr(trained.model.objective, "class_weights", None)
        blocks = replace(training.blocks, objective=least_squares(problem, weights))
        blocks = _on(blocks, Table(columns))  # a model keeps no rows
        sums = DenseSums(blocks, Exact(training.solution.model.design), gram)
        return Learned(replace(self, step=training.step), columns, sums, tuple(doubts), model=model)


@dataclass
class _Fitted(ABC):
    """What an estimator holds after a batch. It solves for its model when that is first wanted."""

    task: Task
    model: Groups | None = field(default=None, kw_only=True)

    @cached_property
    def predictor(self) -> Predictor:
        if self.model is None:
            self.model = self._solved()
        forms = [column.form for column in self.columns[: -self.task.targets]]
        return Predictor.of(ModelRecord(self.model, forms))

    @property
    @abstractmethod
    def columns(self) -> Sequence[Column]: ...

    @abstractmethod
    def _solved(self) -> Groups: ...


@dataclass(frozen=True)
class DenseSums:
    """A fixed scaling and layer, and the sums from which further batches can go on."""

    blocks: ScaledBlocks
    solver: Exact
    gram: HostArray | None  # of all rows so far, if the solver made it
    # The range of the values that were not wild, by feature and output. None: that of `blocks`.
    sound: HostArray | None = None

    def including(self, table: Table, step: Fit) -> tuple["DenseSums | None", list[str]]:
        """Add a batch, unless no row of it counts, and say what was amiss in it.

        The scaling stays, but its bounds widen, which changes no earlier row.
        """
        inputs, targets = self.blocks.inputs, self.blocks.targets
        first = np.hstack([[inputs.low, inputs.high], [targets.low, targets.high]])
        sound, kept, notes = wild_batches.screened(
            _on(self.blocks, table), first if self.sound is None else self.sound, step
        )
        if not kept.any():
            return None, notes
        table = replace(table, held=np.asarray(table.held)[kept])
        x = self.blocks.raw.features.of(table.held)
        low, high = np.fmin(inputs.low, np.fmin.reduce(x)), np.fmax(inputs.high, np.fmax.reduce(x))
        blocks = replace(self.blocks, inputs=replace(inputs, low=low, high=high))
        if _weight_position(table) is not None and blocks.factors is None:
            blocks = replace(blocks, factors=np.ones(1))
        batch = _on(blocks, table)
        gram = fold(list(batch.raw.holding(test=False)), self._summary, Exact.merge, batch)
        return DenseSums(blocks, self.solver, self.gram + gram, sound), notes

    def network(self, step: Fit) -> Network:
        """Choose the penalty by generalised cross-validation, since earlier rows are gone."""
        spectrum = self.solver.finish(self.gram)
        penalties = selection.penalties(step, spectrum)
        tried = Candidate(self.solver.design, spectrum, penalties)
        errors = spectrum.cross_validated(penalties, spectrum)
        return selection.choose([tried], [errors], bool(self.blocks.raw.problem.classes)).model

    def _summary(self, blocks: ScaledBlocks, block: range) -> HostArray:
        summary: HostArray = self.solver.summarise(blocks.training(block))
        return summary


@dataclass
class Learned(_Fitted):
    """A fitted model, with the sums of its dense layer if it has one."""

    known_columns: Sequence[Column]
    sums: DenseSums | None
    doubts: tuple[str, ...] = ()  # about the latest rows, such as wild values

    @property
    def columns(self) -> Sequence[Column]:
        return self.known_columns

    @property
    def has_other_terms(self) -> bool:
        """Whether its model has more than the dense layer, with which alone it can go on."""
        return bool(self.sums and self.model and self.model[""].attrs["terms"] != ["dense"])

    def including(self, table: Table) -> "Learned":
        if not self.sums or self.sums.gram is None:
            cause = f"The {self.task.step.solver} solver" if self.sums else "A fit of grids alone"
            raise InputError(
                f"{cause} keeps too little to go on from. "
                "Set solver='exact', or start with partial_fit."
            )
        sums, notes = self.sums.including(table, self.task.step)
        if not sums:
            return replace(self, doubts=tuple(notes))
        return Learned(self.task, self.columns, sums, tuple(notes))

    def _solved(self) -> Groups:
        assert self.sums
        return dense_alone(self.sums.blocks, self.sums.network(self.task.step))


@dataclass
class Waiting(_Fitted):
    """The first batches, which are fitted together when a prediction is wanted."""

    table: Table

    @property
    def columns(self) -> Sequence[Column]:
        return _unweighted(self.table)

    def including(self, table: Table) -> "Waiting | Learned":
        both = [self.table, table]
        if any(map(_weight_position, both)):
            both = [t if _weight_position(t) else _weighted(t, np.ones(t.rows)) for t in both]
        columns = tuple(a + b for a, b in zip(*(each.columns for each in both), strict=True))
        rows = np.concatenate([np.asarray(each.held) for each in both])
        return Waiting(self.task, Table(columns, held=rows)).settled()

    def settled(self) -> "Waiting | Learned":
        rows = np.asarray(self.table.held)
        weighing = self.task.problem(self.table).weights(rows) > 0
        seen = len(np.unique(rows[weighing, len(self.columns) - 1]))
        enough = _SETTLING_ROWS if seen >= (self.task.classes or 2) else _MOST_WAITING
        return self._learned() if self.table.rows >= enough and seen > 1 else self

    def _solved(self) -> Groups:
        model = self._learned().model
        assert model is not None
        return model

    def _learned(self) -> Learned:
        return self.task.learned(self.table, InProcess())


def dense_alone(blocks: ScaledBlocks, network: Network) -> Groups:
    """Lay out the model that has this network as its only term."""
    term, problem = blocks.term(network, np.ones(1), None), blocks.raw.problem
    model = Model({"dense": term}, blocks.objective, blocks.origin)
    return groups.written(model, problem.table.columns, problem.output_labels)


def least_squares(problem: Problem, class_weights: HostArray | None = None) -> Objective:
    """Give the objective of a dense layer that goes on, and so has no rows to calibrate on."""
    return (
        Indicators(problem.outputs, class_weights) if problem.classes else Squared(problem.outputs)
    )


def all_training(table: Table, seed: int = 0) -> Split:
    """Give the split in which no row is kept for testing."""
    return Split(table.rows, 0, random=False, seed=seed)


def _weight_position(table: Table) -> int | None:
    return len(table.columns) - 1 if table.columns[-1].name == WEIGHT.name else None


def _unweighted(table: Table) -> tuple[Column, ...]:
    return table.columns[: _weight_position(table)]


def _weighted(table: Table, weights: HostArray) -> Table:
    return Table((*table.columns, WEIGHT), held=np.column_stack([np.asarray(table.held), weights]))


def _on(blocks: ScaledBlocks, table: Table) -> ScaledBlocks:
    weight = _weight_position(table)
    problem = replace(blocks.raw.problem, table=table, rows=table.rows, weight=weight, wild=())
    raw = replace(blocks.raw, problem=problem, split=all_training(table), gpu=False, given=None)
    return replace(blocks, raw=raw)


def _gram(tried: Sequence[Candidate]) -> HostArray:
    """Rebuild the exact solver's summary from its decomposition. yᵀy has only its diagonal."""
    s = tried[0].spectrum
    basis, cross = to_host(s.basis), to_host(s.basis @ s.correlation)
    hidden = basis * to_host(s.eigenvalues) @ basis.T
    centred = np.block([[hidden, cross], [cross.T, np.diag(to_host(s.target_squares))]])
    mean = np.r_[to_host(s.hidden_mean), to_host(s.target_mean), 1]
    gram: HostArray = np.pad(centred, (0, 1)) + s.rows * np.outer(mean, mean)
    return gram
