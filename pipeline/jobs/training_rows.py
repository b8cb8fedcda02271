"""Add to a step's group its times, and the rows that it learned, to compare new rows with."""

from collections.abc import Mapping
from dataclasses import replace

import xarray as xr

from pipeline.data import profile, words
from pipeline.data.history.lags import ROLE
from pipeline.evaluating.new_rows import NewRows
from pipeline.fitting.fit_result import FitResult
from pipeline.replaying.replay_result import ReplayResult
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
    return profile.variables(columns, sample, read).assign(targets)
