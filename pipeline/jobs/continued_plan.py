"""Bind a fit that goes on from a stored one to its further rows, and refuse unsuitable ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.cluster.step_runner import StepRunner
from pipeline.cluster.workers import Workers
from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.history.lagging import History
from pipeline.data.judging import wild_targets
from pipeline.data.learned_tables import LearnedTables
from pipeline.data.needs import Need
from pipeline.data.problem import Problem
from pipeline.data.sources.source import LoadedSource, Source
from pipeline.data.splitting.arranging import arranged
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.fitting import continued_fit, going_on
from pipeline.fitting.fit_result import FitResult
from pipeline.jobs import training_rows
from pipeline.jobs.stored_fit import StoredFit
from pipeline.model.model import Model
from pipeline.numerics.moments import Moments
from pipeline.settings import Fit
from pipeline.terms import learner
from pipeline.terms.further_rows import NAME

_BYTES = 64  # while it learns, for each value of a shard of rows and of the stored model
_SHARD_VALUES = 2**22


@dataclass(frozen=True)
class ContinuedPlan:
    """This plans a fit that goes on. Its tables have the stored fit's columns, in their order."""

    step: Fit
    start: StoredFit
    problem: Problem
    blocks: Blocks
    notes: list[str]

    @classmethod
    def of(cls, step: Fit, start: StoredFit, source: Source, loaded: LoadedSource) -> Self:
        data, predictor = replace(source.data, positive=None), start.predictor
        problem = Problem.posed(_as_judged(loaded, start), data, [start.classes], loaded.test)
        problem = _with_stored_classes(problem, start).at(step.levels)
        table, test = problem.table.head(problem.rows), problem.test
        marked = training_rows.marked_columns(problem, start.record.model)
        learned = LearnedTables.stored(start.step).leading(table, marked, str(start))
        again = (source.fingerprint, problem.rows) == tuple(
            start.root["data"][key] for key in ("fingerprint", "rows")
        )
        if learned == table.rows or (again and not learned):
            raise InputError(
                f"{start} has already learned these {table.rows:,} rows. "
                "Give --data new rows, or the same file with rows added at its end."
            )
        if not step.keep_wild:
            known = evidence.targets if (evidence := predictor.model.evidence) else None
            problem = wild_targets.found(problem, step.sums_claims, known)
        table = table.after(learned)
        usable = replace(problem, table=table, rows=table.rows).without_wild()
        if history := predictor.model.history:
            table, test = history.continued(usable.table, usable.test)
            usable = replace(usable, table=table, test=test, lags=history.lags)
        kept, split = arranged(step, usable, None)
        raw = going_on.blocks(predictor.model, kept, split, usable)
        passed = [f"The first {learned:,} rows were learned before, and are passed over."]
        notes = passed * bool(learned) + _unread(problem, start)
        return cls(step, start, problem, raw, notes)

    def __str__(self) -> str:
        return f"goes on from the {self.start.rows:,} rows of {self.start}, {self.blocks.split}"

    def memory(self, _workers: int) -> Need:
        """A worker holds a shard of the rows, and several copies of the model's weights."""
        rows = min(self.problem.rows * len(self.blocks.columns), _SHARD_VALUES)
        stored = sum(group.nbytes for group in self.start.record.model.values()) // 4
        return Need(_BYTES * (rows // 4 + stored), "fit a smaller model")

    def work(self) -> float:
        return continued_fit.LOOKS * self.problem.rows * _row_work(self.start.predictor.model)

    def passes(self) -> list[str]:
        learning, split = ["survey", f"{NAME} (a few times)"], self.blocks.split
        return [*learning * bool(split.train_rows), "test", *learning * split.refit]

    def prepare(self, workers: Workers) -> None:
        for name, kind in learner.kinds().items():
            if name in self.start.predictor.model.terms:
                workers.compile(kind.warm_up, [], False)

    def run(self, runner: StepRunner) -> FitResult:
        start, raw = self.start, self.blocks
        sample = raw.targets(raw.problem.table.sample())
        earlier = continued_fit.EarlierFit(
            start.predictor.model, start.step, start.rows, start.targets(Moments.of(sample))
        )
        gaps = start.predictor.expected.with_gaps
        result = continued_fit.fitted(runner, self.step, raw, earlier, self.notes, gaps)
        if not (history := result.model.history):
            return result
        assert raw.given
        after = History.after(raw.given, history)
        return replace(result, model=replace(result.model, history=after))


def _as_judged(loaded: LoadedSource, start: StoredFit) -> Table:
    """Mark the columns that the first fit took for free text."""
    prose = {column["name"] for column in start.root["columns"] if column["use"] == "text"}
    columns = [replace(c, identifier=c.worded and c.name in prose) for c in loaded.table.columns]
    return replace(loaded.table, columns=tuple(columns))


def _with_stored_classes(problem: Problem, start: StoredFit) -> Problem:
    """Put the classes in the model's order, and refuse any other."""
    if not (known := start.classes):
        return problem
    if new := [repr(label) for label in problem.classes or () if label not in known]:
        raise InputError(
            f"The target has the new class {words.listed(new)}, for which the model in {start} has "
            f"no output. Its classes are {words.listed(known, 20)}. Correct or remove those rows, "
            "or fit all rows again without start_from."
        )
    positive = start.step.attrs.get("positive", known[1])
    return replace(problem, classes=known, positive=known.index(positive))


def _unread(problem: Problem, start: StoredFit) -> list[str]:
    """Remark on inputs that no row has a value of."""
    table: Table = problem.table
    positions = np.intersect1d(start.predictor.model.positions, problem.used_as("empty"))
    empty = [table.names[p] for p in positions if table.columns[p].role != "lag"]
    return [f"No row has a value of: {words.listed(empty)}."] * bool(empty)


def _row_work(model: Model) -> float:
    return model.row_work + sum(_row_work(each.model) for each in model.fallbacks)
