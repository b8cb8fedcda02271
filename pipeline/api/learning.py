"""What an estimator holds after each batch, and how it comes to hold that."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from distributed import get_client

from pipeline.api import pickles
from pipeline.api.dense_sums import DenseSums, dense_alone
from pipeline.api.estimator_task import (
    WEIGHT,
    EstimatorTask,
    all_training,
    unweighted,
    weight_position,
    weighted,
)
from pipeline.cli import command
from pipeline.cluster.runner import Runner
from pipeline.cluster.workers import Workers
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.judging import row_numbers, wild_targets
from pipeline.data.splitting import repeats
from pipeline.data.splitting.sieves import UsableRows
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.fitting.trainer import train
from pipeline.model import groups
from pipeline.model.predictor import Predictor
from pipeline.settings import Fit, described
from pipeline.store.model_groups import Groups
from pipeline.store.models import ModelRecord
from pipeline.store.schema import ESTIMATOR, SETTINGS, Plain, picked, taken
from pipeline.system import storage
from pipeline.system.in_process import InProcess, thread_pool
from pipeline.system.passes import Passes
from pipeline.system.storage import Place
from pipeline.terms.dense.trained import TrainedDense

# Batches wait until there are enough rows to choose a layer on, and longer for a class to appear.
_SETTLING_ROWS, _MOST_WAITING = 4096, 65_536


@dataclass
class EstimatorState(ABC):
    """An estimator holds one of these after a batch. Its model is solved for when first wanted."""

    task: EstimatorTask
    columns: Sequence[Column]
    model: Groups | None = field(default=None, kw_only=True)
    doubts: Sequence[str] = field(default=(), kw_only=True)  # about the latest rows

    @cached_property
    def predictor(self) -> Predictor:
        self.model = self.model or self._solved()
        forms = [column.form for column in self.columns[: -self.task.targets]]
        return Predictor.of(ModelRecord(self.model, forms))

    def as_plain(self) -> Plain:
        """Give the plain values that a pickle holds, from which `restored` makes it again."""
        return {
            "step": described(self.task.step),
            "targets": self.task.targets,
            "classes": self.task.classes,
            "columns": [taken(ESTIMATOR["column"], column) for column in self.columns],
            "model": self.model and pickles.of_model(self.model),
        }

    @staticmethod
    def restored(plain: Plain) -> "EstimatorState":
        step = Fit(**picked(SETTINGS["Fit"], plain["step"]))
        task = EstimatorTask(step, plain["targets"], plain["classes"])
        columns = tuple(Column(**picked(ESTIMATOR["column"], each)) for each in plain["columns"])
        model = plain["model"] and pickles.model(plain["model"])
        if "rows" in plain:
            weights = (WEIGHT,) * (plain["rows"].shape[1] - len(columns))
            table = Table(columns + weights, held=plain["rows"])
            return FirstBatches(task, columns, table, model=model)
        problem = task.problem(Table(columns))
        sums = DenseSums.restored(plain, problem) if "layer" in plain else None
        return FittedState(task, columns, sums, model=model)

    @abstractmethod
    def including(self, table: Table) -> "EstimatorState":
        """Give the state after one more batch."""

    @abstractmethod
    def _solved(self) -> Groups: ...


@dataclass
class FittedState(EstimatorState):
    """This is a fitted model, with the sums of its dense layer if it has one."""

    sums: DenseSums | None

    @classmethod
    def here(cls, task: EstimatorTask, table: Table) -> Self:
        """Fit in this process: with grids on a pool of threads, and else on those of BLAS."""
        with thread_pool() if task.step.wanted_grids else nullcontext() as pool:
            return cls.of(task, table, InProcess(pool))

    @classmethod
    def of(cls, task: EstimatorTask, table: Table, passes: Passes, gpu: bool = False) -> Self:
        """Fit a table's rows by the workflows' trainer."""
        if table.rows < 2:
            raise InputError("X has 1 sample. Give it at least two.")
        problem = task.problem(row_numbers.left_out(table.judged(), task.problem(table).targets))
        problem, given = replace(problem, copied=repeats.copied_columns(problem)), None
        if not task.step.keep_wild and (problem := wild_targets.found(problem)).wild:
            given = problem.without_wild()
            [table] = given.table.sifted(UsableRows(given.targets))
            problem = replace(problem, table=table, rows=table.rows)
        split = all_training(table, task.step.seed)
        raw = Blocks(problem, problem.features(), split, gpu=gpu, given=given)
        trained, sums = next(train(passes, [task.step], raw)), None
        if isinstance(dense := trained.learners.get("dense"), TrainedDense):
            task = replace(task, step=dense.training.step)
            sums = DenseSums.of(passes, dense, trained.model.objective)
        columns = unweighted(problem.table)
        model = groups.written(trained.model, columns, problem.output_labels)
        return cls(task, columns, sums, model=model, doubts=trained.doubts(from_file=False))

    @classmethod
    def out_of_core(cls, task: EstimatorTask, table: Table, folder: Place) -> Self:
        """Fit the rows that were ingested into a folder, on the current client if there is one."""
        try:
            client = get_client()
        except ValueError:
            return cls.here(task, table)
        with Workers(client, storage.place(command.usual_cache())) as workers:
            workers.check_cache(folder)
            return cls.of(task, table, Runner(workers.link, "estimator", workers.gpu), workers.gpu)

    @property
    def has_other_terms(self) -> bool:
        """Whether its model has more than the dense layer, with which alone it can go on."""
        return bool(self.sums and self.model and self.model[""].attrs["terms"] != ["dense"])

    def including(self, table: Table) -> "FittedState":
        if not self.sums or self.sums.gram is None:
            cause = f"The {self.task.step.solver} solver" if self.sums else "A fit of grids alone"
            raise InputError(
                f"{cause} keeps too little to go on from. "
                "Set solver='exact', or start with partial_fit."
            )
        sums, notes = self.sums.including(table, self.task.step)
        if not sums:
            return replace(self, doubts=notes)
        return FittedState(self.task, self.columns, sums, doubts=notes)

    def as_plain(self) -> Plain:
        """Leave out the counts and bounds of the columns' values, which would give those away."""
        columns = [replace(c, levels=None, low=Column.low, high=Column.high) for c in self.columns]
        plain = EstimatorState.as_plain(replace(self, columns=columns))
        return plain | (self.sums.as_plain() if self.sums else {})

    def _solved(self) -> Groups:
        assert self.sums
        return dense_alone(self.sums.blocks, self.sums.network(self.task.step))


@dataclass
class FirstBatches(EstimatorState):
    """These rows wait until they are enough to choose a layer on, or a prediction is wanted."""

    table: Table

    @classmethod
    def unless_enough(cls, task: EstimatorTask, table: Table) -> EstimatorState:
        """Keep a table's rows, or fit them if they are enough."""
        rows, problem = np.asarray(table.held), task.problem(table)
        seen = len(np.unique(rows[problem.weights(rows) > 0, problem.targets[-1]]))
        enough = _SETTLING_ROWS if seen >= (task.classes or 2) else _MOST_WAITING
        if table.rows >= enough and seen > 1:
            return FittedState.here(task, table)
        return cls(task, unweighted(table), table)

    def including(self, table: Table) -> EstimatorState:
        both = [self.table, table]
        if any(map(weight_position, both)):
            both = [t if weight_position(t) else weighted(t, np.ones(t.rows)) for t in both]
        columns = tuple(a + b for a, b in zip(*(each.columns for each in both), strict=True))
        rows = np.concatenate([np.asarray(each.held) for each in both])
        return self.unless_enough(self.task, Table(columns, held=rows))

    def as_plain(self) -> Plain:
        return super().as_plain() | {"rows": self.table.held}

    def _solved(self) -> Groups:
        model = FittedState.here(self.task, self.table).model
        assert model is not None
        return model
