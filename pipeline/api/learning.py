"""What an estimator holds after each batch, and how it comes to hold that."""

import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from distributed import get_client

from pipeline.api import pickles, wild_batches
from pipeline.api.dense_sums import DenseSums
from pipeline.api.description import FitDescription
from pipeline.api.estimator_task import EstimatorTask, all_training, unweighted, weight_position
from pipeline.cli import command
from pipeline.cluster.runner import Runner
from pipeline.cluster.step_runner import StepRunner
from pipeline.cluster.workers import Workers
from pipeline.data.blocks import Blocks
from pipeline.data.column import FEW, Column
from pipeline.data.history.lagging import History
from pipeline.data.judging import wild_targets
from pipeline.data.problem import Problem
from pipeline.data.splitting.split import NothingToTest
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.fitting import going_on
from pipeline.fitting.fit_result import FitResult
from pipeline.jobs import training_rows
from pipeline.jobs.plan import FitPlan
from pipeline.model import groups
from pipeline.model.predictor import Predictor
from pipeline.numerics.moments import Moments
from pipeline.settings import Data, Fit, Reading, described
from pipeline.store.model_groups import HISTORY, Groups, forms_for
from pipeline.store.models import ModelRecord
from pipeline.store.schema import ESTIMATOR, SETTINGS, Plain, picked, taken
from pipeline.system import compiler_notice, console, machine, storage
from pipeline.system.in_process import InProcess, thread_pool, threads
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
    description: FitDescription | None = field(default=None, kw_only=True)  # once there is a model

    @cached_property
    def predictor(self) -> Predictor:
        self.model = self.model or self._solved()
        if HISTORY not in self.model:
            forms = [column.form for column in self.task.inputs(self.columns)]
            return Predictor.of(ModelRecord(self.model, forms))
        forms = forms_for(self.model, [vars(column.form) for column in self.columns])
        return Predictor.of(ModelRecord(self.model, forms, [t.name for t in self.task.targets]))

    def solved(self) -> tuple[Groups, FitDescription]:
        """Give the model and what is known of it, which together make a store."""
        self.model = self.model or self._solved()
        assert self.description
        return self.model, self.description

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        """The categories that later batches can tell apart, by position, once those are fixed."""
        return {}

    def as_plain(self) -> Plain:
        """Give the plain values that a pickle holds, from which `restored` makes it again."""
        return {
            "step": described(self.task.step),
            "data": described(self.task.data),
            "targets": len(self.task.targets),
            "classes": self.task.classes,
            "columns": list(map(pickles.of_column, self.columns)),
            "model": self.model and pickles.of_model(self.model),
            "description": self.description and self.description.as_plain(),
        }

    @staticmethod
    def restored(plain: Plain) -> "EstimatorState":
        step = Fit(**picked(SETTINGS["Fit"], plain["step"]))
        settings = picked(SETTINGS["Data"], plain["data"])
        settings["reading"] = Reading(**picked(SETTINGS["Reading"], settings["reading"]))
        columns = tuple(map(pickles.column, plain["columns"]))
        forms = tuple(column.form for column in columns[-plain["targets"] :])
        task = EstimatorTask(step, Data(**settings), forms, plain["classes"])
        known: dict[str, Any] = {
            "model": plain["model"] and pickles.model(plain["model"]),
            "description": plain["description"] and FitDescription.restored(plain["description"]),
        }
        if "rows" in plain:
            weights = (task.weight,) * (plain["rows"].shape[1] - len(columns))
            table = Table(columns + weights, held=plain["rows"])
            return FirstBatches(task, columns, table, **known)
        if "gram" not in plain or "grids" in (known["model"] or ()):
            targets = Moments(**picked(ESTIMATOR["moments"], plain["target_moments"]))
            return GriddedState(task, columns, targets, **known)
        sums = DenseSums.restored(plain, task.problem(Table(columns)))
        return FittedState(task, columns, sums, **known)

    def after(self, table: Table) -> "EstimatorState":
        """Give the state after one more batch, which keeps the description of any earlier fit."""
        later, known = self.including(table), self.description
        if known and not (later.description or isinstance(self, FirstBatches)):
            later.description = replace(known, later_rows=known.later_rows + table.rows)
        return later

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
            return cls.of(task, table, InProcess(pool), [_this_machine()], "1 process")

    @classmethod
    def of(
        cls,
        task: EstimatorTask,
        table: Table,
        runner: StepRunner,
        machines: Sequence[Mapping[str, Any]],
        workers: str,
    ) -> EstimatorState:
        """Fit a table's rows as the command does, on these machines, which `workers` words."""
        if table.rows < 2:
            raise InputError("X has 1 sample. Give it at least two.")
        begun, problem = time.perf_counter(), task.problem(task.judged(table))
        if not task.step.keep_wild:
            problem = wild_targets.found(problem, task.step.sums_claims)
        run = compiler_notice.during if console.is_watched() else operator.call
        result: FitResult = run(_fitted, task.step, problem, runner)
        model, trained, raw = result.model_groups(), result.trained, result.raw
        step = training_rows.timed(result.dataset(), time.perf_counter() - begun, runner.seconds)
        step.update(training_rows.described(runner, result, model[""].attrs["inputs"]))
        step.attrs |= {"peak_memory": None, "workers": workers}
        known: dict[str, Any] = {
            "model": model,
            "doubts": trained.doubts(from_file=False),
            "description": FitDescription.of(task, problem, step, machines),
        }
        task = replace(task, data=replace(task.data, time=raw.problem.time))
        columns, dense = unweighted(problem.table), None
        if list(result.model.terms) == ["dense"] and not result.model.history:
            dense = (trained.refitted if raw.split.refit else trained.learners)["dense"]
        # The sums of a working response hold only at the point from which it steps.
        if isinstance(dense, TrainedDense) and not dense.training.blocks.raw.response:
            sums = DenseSums.of(runner, dense, result.model.objective)
            if sums.gram is not None or task.step.solver != "auto":
                return cls(replace(task, step=dense.training.step), columns, sums, **known)
        targets = trained.fit.targets.targets
        if raw.split.refit:
            tests = raw.holding(test=True)
            targets += runner.reduce("survey", tests, _test_targets, operator.add, raw).result()
        return GriddedState(task, columns, targets, **known)

    @classmethod
    def out_of_core(cls, task: EstimatorTask, table: Table, folder: Place) -> EstimatorState:
        """Fit the rows that were ingested into a folder, on the current client if there is one."""
        try:
            client = get_client()
        except ValueError:
            return cls.here(task, table)
        with Workers(client, storage.place(command.usual_cache())) as workers:
            workers.check_cache(folder)
            runner = Runner(workers.link, "estimator", workers.gpu)
            return cls.of(task, table, runner, workers.machines, workers.in_words())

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
    """This is any other fitted model, which goes on as it would with `start_from`."""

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
        further, columns = self.task.problem(replace(table, held=rows)), list(self.columns)
        if history := model.history:
            further = _with_lags(further, history)
            columns += [replace(c, gaps=1) for c in unweighted(further.table)[len(columns) :]]
        raw = going_on.blocks(model, further, all_training(further.table))
        with thread_pool() as pool:
            model = going_on.continued(InProcess(pool), model, raw, self.targets)
        model = replace(model, history=history and History.after(further, history))
        targets = self.targets + Moments.of(raw.targets(rows))
        written = groups.written(model, columns, problem.output_labels)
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
        enough = _SETTLING_ROWS if seen >= (problem.class_count or 2) else _MOST_WAITING
        if table.rows >= enough and seen > 1:
            return FittedState.here(task, table)
        return cls(task, unweighted(table), table)

    def including(self, table: Table) -> EstimatorState:
        both = [self.table, table]
        if any(map(weight_position, both)):
            both = [t if weight_position(t) else self.task.weighted(t, 1) for t in both]
        columns = tuple(a + b for a, b in zip(*(each.columns for each in both), strict=True))
        rows = np.concatenate([np.asarray(each.held) for each in both])
        return self.unless_enough(self.task, Table(columns, held=rows))

    def as_plain(self) -> Plain:
        return super().as_plain() | {"rows": self.table.held}

    def _solved(self) -> Groups:
        model, self.description = FittedState.here(self.task, self.table).solved()
        return model


def _fitted(step: Fit, problem: Problem, runner: StepRunner) -> FitResult:
    """Run the command's plan. Unless a test was asked for, very few rows go without one."""
    if step.test_fraction is None:
        with suppress(NothingToTest):
            if problem.rows > FEW:
                return FitPlan.of(step, problem, None).run(runner)
        step = replace(step, test_fraction=0)
    return FitPlan.of(step, problem, None).run(runner)


def _with_lags(problem: Problem, history: History) -> Problem:
    """Put a batch's lags where the model reads them, which is before any weights."""
    own, held = unweighted(problem.table), np.asarray(problem.table.held)
    table = history.filled(Table(own, held=held[:, : len(own)]))
    columns = *table.columns, *problem.table.columns[len(own) :]
    table = Table(columns, held=np.hstack([np.asarray(table.held), held[:, len(own) :]]))
    return replace(problem, table=table, weight=weight_position(table), lags=history.lags)


def _test_targets(raw: Blocks, block: range) -> Moments:
    rows = raw.table_rows(block, test=True)
    return Moments.of(raw.targets(rows[raw.problem.weights(rows) > 0]))


@cache
def _this_machine() -> dict[str, Any]:
    return machine.description(threads(), machine.memory())


def _without_values(state: EstimatorState) -> Plain:
    """Leave out the columns' counts, texts and bounds, which would give their values away."""
    blank: dict[str, Any] = {
        "levels": None,
        "lexicon": None,
        "low": Column.low,
        "high": Column.high,
    }
    columns = [Column(**vars(column) | blank) for column in state.columns]
    return EstimatorState.as_plain(replace(state, columns=columns))
