"""Describe a step's training rows for its store, so that new rows can be compared with them."""

from dataclasses import replace

import xarray as xr

from pipeline.data import profile
from pipeline.evaluating.new_rows import NewRows
from pipeline.fitting.fit_result import FitResult
from pipeline.system.passes import Passes
from pipeline.replaying.replay_result import ReplayResult

_REPLAY_SAMPLE = 4096  # as many as a fit's pilot


def described(passes: Passes, result: FitResult | ReplayResult, model: xr.Dataset) -> xr.Dataset:
    """Profile each column that the model reads. A fit also keeps its targets' statistics."""
    targets, names = {}, {}
    if isinstance(result, FitResult):
        blocks, sample = result.training.blocks, result.training.sample
        assert sample is not None
        problem, targets["target_mean"] = blocks.raw.problem, ("output", blocks.baseline)
        if problem.classes is None:
            targets["target_scale"] = "output", blocks.targets.scale
    else:
        problem = result.problem
        sample = NewRows(problem.table).sample(passes, _REPLAY_SAMPLE, problem.rows)
        features = result.run.setup.features  # a continued replay keeps its first spelling
        names = dict(zip(features.column.tolist(), features.sources, strict=True))
    # A time that is written as a number moves on, as a date does.
    columns = [
        replace(
            column,
            name=names.get(position, column.name),
            kind="date" if position == problem.time else column.kind,
        )
        for position, column in enumerate(problem.table.columns)
    ]
    naming = (model[name] for name in ("feature_column", "grid_source_column") if name in model)
    read = [name for names in naming for name in names.values.tolist()]
    return profile.variables(columns, sample, read).assign(targets)
