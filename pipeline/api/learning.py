"""What an estimator holds after each batch, and how it comes to hold that."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from distributed import get_client

from pipeline.api import pickles, wild_batches
from pipeline.api.dense_sums import DenseSums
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
from pipeline.numerics.moments import Moments
from pipeline.objectives.log_mean import LogMean
from pipeline.objectives.squared import Squared
from pipeline.settings import Fit, described
from pipeline.store.model_groups import Groups
from pipeline.store.models import ModelRecord
from pipeline.store.schema import ESTIMATOR, SETTINGS, Plain, picked, taken
from pipeline.system import compiler_notice, console, storage
from pipeline.system.in_process import InProcess, thread_pool
from pipeline.system.passes import Passes
from pipeline.system.storage import Place
from pipeline.terms import choosing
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

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        """The categories that later batches can tell apart, by position, once those are fixed."""
        return {}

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
        if model and "grids" in model:
            targets = Moments(**picked(ESTIMATOR["moments"], plain["target_moments"]))
            return GriddedState(task, columns, targets, model=model)
        return FittedState(task, columns, DenseSums.restored(plain, problem), model=model)

    @abstractmethod
    def including(self, table: Table) -> "EstimatorState":
        """Give the state after one more batch."""

    def _solved(self) -> Groups:
        """Make the model, in a state that begins without one."""
        raise NotImplementedError


@dataclass
class FittedState(EstimatorState):
    """This is a fitted dense layer, with the sums from which it goes on exactly."""

    sums: DenseSums

    @classmethod
    def here(cls, task: EstimatorTask, table: Table) -> EstimatorState:
        """Fit in this process: with grids on a pool of threads, and else on those of BLAS."""
        with thread_pool() if task.step.wanted_grids else nullcontext() as pool:
            return cls.of(task, table, InProcess(pool))

    @classmethod
    def of(
        cls, task: EstimatorTask, table: Table, passes: Passes, gpu: bool = False
    ) -> EstimatorState:
        """Fit a table's rows by the workflows' trainer."""
        if table.rows < 2:
            raise InputError("X has 1 sample. Give it at least two.")
        problem = task.problem(row_numbers.left_out(table.judged(), task.problem(table).targets))
        problem, given = replace(problem, copied=repeats.copied_columns(problem)), None
        if (
            not task.step.keep_wild
            and (problem := wild_targets.found(problem, task.step.sums_claims)).wild
        ):
            given = problem.without_wild()
            [table] = given.table.sifted(UsableRows(given.targets))
            problem = replace(problem, table=table, rows=table.rows)
        split = all_training(table, task.step.seed)
        raw = Blocks(problem, problem.features(), split, gpu=gpu, given=given)
        training, columns = train(passes, [task.step], raw), unweighted(problem.table)
        trained = compiler_notice.during(next, training) if console.is_watched() else next(training)
        model = groups.written(trained.model, columns, problem.output_labels)
        dense, doubts = trained.learners.get("dense"), trained.doubts(from_file=False)
        # The sums of a working response hold only at the point from which it steps.
        if (
            "grids" in trained.model.terms
            or not isinstance(dense, TrainedDense)
            or dense.training.blocks.raw.response
        ):
            return GriddedState(
                task, columns, trained.fit.targets.targets, model=model, doubts=doubts
            )
        sums = DenseSums.of(passes, dense, trained.model.objective)
        return cls(
            replace(task, step=dense.training.step), columns, sums, model=model, doubts=doubts
        )

    @classmethod
    def out_of_core(cls, task: EstimatorTask, table: Table, folder: Place) -> EstimatorState:
        """Fit the rows that were ingested into a folder, on the current client if there is one."""
        try:
            client = get_client()
        except ValueError:
            return cls.here(task, table)
        with Workers(client, storage.place(command.usual_cache())) as workers:
            workers.check_cache(folder)
            return cls.of(task, table, Runner(workers.link, "estimator", workers.gpu), workers.gpu)

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return self.sums.blocks.raw.features.category_levels

    def including(self, table: Table) -> "FittedState":
        if self.sums.gram is None:
            raise InputError(
                f"The {self.task.step.solver} solver keeps too little to go on from. "
                "Set solver='exact', or start with partial_fit."
            )
        sums, notes = self.sums.including(table, self.task.step)
        if not sums:
            return replace(self, doubts=notes)
        return FittedState(self.task, self.columns, sums, doubts=notes)

    def as_plain(self) -> Plain:
        return _without_values(self) | self.sums.as_plain()

    def _solved(self) -> Groups:
        return self.sums.model(self.task.step)


@dataclass
class GriddedState(EstimatorState):
    """This is a fitted model with grids, whose cells move toward each further batch."""

    targets: Moments  # of all rows so far

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return self.predictor.model.levels

    def including(self, table: Table) -> "GriddedState":
        problem, model = self.task.problem(table), self.predictor.model
        raw = Blocks(problem, problem.features()[np.zeros(0, int)], all_training(table))
        sound = np.stack([self.targets.low, self.targets.high])
        _, kept, notes = wild_batches.screened(raw, self.targets, sound, self.task.step)
        if not len(rows := np.asarray(table.held)[kept]):
            return replace(self, doubts=notes)
        y = raw.targets(rows)
        if isinstance(model.objective, LogMean) and ("grids" not in model.terms or (y < 0).any()):
            raise InputError(
                "fit chose the log link, which goes on only with grids and with targets of 0 or "
                "more. Set loss='squared', or call fit on all rows."
            )
        targets = self.targets + Moments.of(y)
        model = model.continued(rows, y, problem.weights(rows), len(rows) / targets.rows)
        if isinstance(model.objective, Squared) and model.objective.floor is not None:
            floored = Squared(problem.outputs, choosing.floor(self.task.step, targets.low))
            model = replace(model, objective=floored)
        written = groups.written(model, self.columns, problem.output_labels)
        return GriddedState(self.task, self.columns, targets, model=written, doubts=notes)

    def as_plain(self) -> Plain:
        return _without_values(self) | {"target_moments": taken(ESTIMATOR["moments"], self.targets)}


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


def _without_values(state: EstimatorState) -> Plain:
    """Leave out the counts and bounds of the columns' values, which would give those away."""
    columns = [replace(c, levels=None, low=Column.low, high=Column.high) for c in state.columns]
    return EstimatorState.as_plain(replace(state, columns=columns))
