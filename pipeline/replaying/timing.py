"""Check a replay's times before its first row, and date its curves and drifts after its last."""

import numpy as np
import xarray as xr

from pipeline.data.features import Features
from pipeline.data.problem import Problem
from pipeline.data.splitting import timeline
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream.clock import Clock


def check_duration(step: Replay, problem: Problem) -> None:
    """Refuse a delay in time unless every row has a date, and some label can arrive."""
    if step.duration is None:
        return
    if problem.time is None:
        raise InputError(
            f"delay={step.delay} is a duration, and needs each row's date. "
            "Set time to that column, or make delay a number of rows."
        )
    column = problem.table.columns[problem.time]
    if column.kind != "date":
        raise InputError(
            f"delay={step.delay} is a duration, but {column.name!r} holds numbers, whose unit is "
            "unknown. Write them as dates, or make delay a number of rows."
        )
    if column.gaps:
        raise InputError(
            f"{column.name!r} is missing in {column.gaps:,} rows, so delay={step.delay} cannot "
            "tell when their labels arrive. Fill those dates, or remove the rows."
        )
    first, last = (_times(problem, range(row, row + 1))[0] for row in (0, problem.rows - 1))
    if not step.start_from and first <= last < first + step.duration:
        raise InputError(
            f"With delay={step.delay}, no label arrives before the last row, at "
            f"{timeline.written(column, last)}, is predicted. Lower delay, or use more rows."
        )


def check_follows(clock: Clock, problem: Problem, first_row: int) -> None:
    """Refuse new rows that start before the last one that a stored learner has learned."""
    assert problem.time is not None
    column, rows = problem.table.columns[problem.time], range(first_row, problem.rows)
    times = _times(problem, rows[: problem.table.chunk_rows])
    if len(early := np.flatnonzero(times < clock.latest)):
        raise InputError(
            f"The stored learner has learned rows up to {timeline.written(column, clock.latest)}, "
            f"but in row {first_row + early[0] + 1:,} {column.name!r} goes back to "
            f"{timeline.written(column, times[early[0]])}. Remove the earlier rows."
        )


def dated(dataset: xr.Dataset, clock: Clock, problem: Problem, features: Features) -> xr.Dataset:
    """Add the times of a replay's curves and drifts to its group."""
    assert problem.time is not None
    column = problem.table.columns[problem.time]
    # As an input, it has the name that the learner first knew it by.
    name = next(iter(features.sources[features.column == problem.time]), column.name)

    def times(rows: HostArray) -> HostArray:
        found = clock.at(rows)
        return np.rint(found * 1e6).astype("datetime64[us]") if column.kind == "date" else found

    dataset = dataset.assign(drift_time=("drift", times(dataset["drift_row"].values)))
    seen = "rows_seen", times(dataset["rows_seen"].values - 1)
    return dataset.assign_coords(time_seen=seen).assign_attrs(time=name)


def _times(problem: Problem, rows: range) -> HostArray:
    return problem.table.read(rows)[:, problem.time] if rows else np.zeros(0)
