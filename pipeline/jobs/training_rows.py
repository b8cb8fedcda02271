"""Add to a step's group its times, and the rows that it learned, to compare new rows with."""

from collections.abc import Mapping
from dataclasses import replace

import xarray as xr

from pipeline.data import profile, words
from pipeline.data.blocks import Blocks
from pipeline.data.history.lags import ROLE
from pipeline.data.learned_tables import LearnedTables
from pipeline.data.problem import Problem
from pipeline.evaluating.new_rows import NewRows
from pipeline.fitting.continued_fit import ContinuedResult
from pipeline.fitting.fit_result import FitResult
from pipeline.jobs.stored_fit import StoredFit
from pipeline.replaying.replay_result import ReplayResult
from pipeline.store.model_groups import Groups
from pipeline.system.passes import Passes

_REPLAY_SAMPLE = 4096  # as many as a fit's pilot


def timed(step: xr.Dataset, seconds: float, stages: Mapping[str, float]) -> xr.Dataset:
    passes = xr.DataArray(list(stages.values()), {"stage": words.labels(list(stages))})
    return step.assign(seconds=seconds, stage_seconds=passes)


def described(passes: Passes, result: FitResult | ReplayResult, read: list[str]) -> xr.Dataset:
    """Profile each column that the model reads. A fit also keeps its targets' statistics."""
    targets = {}
    if isinstance(result, FitResult):
        blocks, sample = result.trained.fit.targets, result.learned.sample
        problem, targets["target_mean"] = blocks.raw.problem, ("output", result.learned.baseline)
        columns = list(problem.table.columns)
        if problem.classes is None:
            targets["target_scale"] = "output", blocks.targets.scale
    else:
        problem, columns = result.problem, result.columns
        sample = NewRows(problem.table).sample(passes, _REPLAY_SAMPLE, problem.rows)
    if problem.time is not None:  # a time that is written as a number moves on, as a date does
        columns[problem.time] = replace(columns[problem.time], kind="date")
    # The lags move with the target, which is no input.
    wanted = set(read)
    read = [c.name for c in columns if c.name in wanted and c.role != ROLE]
    if isinstance(result, ContinuedResult):
        earlier = result.earlier
        share = (result.learned.count - earlier.rows) / earlier.rows
        return profile.continued(earlier.step, columns, sample, share).assign(targets)
    return profile.variables(columns, sample, read).assign(targets)


def marked(problem: Problem, raw: Blocks, model: Groups, start: StoredFit | None) -> xr.Dataset:
    """Mark a problem's table up to the last row that a fit has learned, after earlier tables."""
    split, passed_over = raw.split, problem.rows - (raw.given or raw.problem).rows
    ends = {split.train_rows, split.rows if split.refit and not problem.test else 0} - {0}
    rows = passed_over + max(int(raw.row_name(end - 1)) for end in ends)
    rows = problem.rows if split.kind == "random" else rows
    earlier = LearnedTables.stored(start.step if start else xr.Dataset())
    return earlier.including(problem.table, rows, marked_columns(problem, model)).variables()


def marked_columns(problem: Problem, model: Groups) -> list[int]:
    """List the columns by which learned rows are known again: the model's, and the targets."""
    read, columns = set(model[""].attrs["inputs"]), problem.table.columns
    inputs = (i for i, column in enumerate(columns) if column.name in read and column.role != ROLE)
    return [*inputs, *problem.targets]
