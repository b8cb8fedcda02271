"""Check a replay's times before its first row, and date its curves and drifts after its last."""

import numpy as np
import xarray as xr

from pipeline.data.column import Column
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


def refuse_disorder(problem: Problem) -> None:
    """Refuse rows that go back in time, as a replay of them would learn from the future."""
    message = (
        "A replay takes the rows in the file's order, but in row {row:,} {name!r} goes back from "
        "{latest} to {time}. Sort the file by it, or leave out time."
    )
    if problem.time is None:
        return
    column, latest = problem.table.columns[problem.time], np.nan
    for rows in problem.table.spans(problem.rows):
        latest = in_order(column, latest, _times(problem, rows), rows.start, message)


def check_follows(clock: Clock, problem: Problem, first_row: int) -> None:
    """Refuse new rows that start before the last one that a stored learner has learned."""
    message = (
        "The stored learner has learned rows up to {latest}, but in row {row:,} {name!r} goes "
        "back to {time}. Remove the earlier rows."
    )
    assert problem.time is not None
    times = _times(problem, range(first_row, problem.rows)[: problem.table.chunk_rows])
    in_order(problem.table.columns[problem.time], clock.latest, times, first_row, message)


def in_order(column: Column, latest: float, times: HostArray, before: int, message: str) -> float:
    """Give the latest time after these, or raise `message` for the first that goes back.

    The rows come after `before` others, which reached the time `latest`.
    """
    reached = np.fmax.accumulate(np.append(latest, times))
    if len(early := np.flatnonzero(times < reached[1:])):
        row = early[0]
        was, now = (timeline.written(column, each[row]) for each in (reached, times))
        raise InputError(
            message.format(row=before + row + 1, name=column.name, latest=was, time=now)
        )
    return float(reached[-1])


def dated(dataset: xr.Dataset, clock: Clock, column: Column) -> xr.Dataset:
    """Add the times of a replay's curves and drifts to its group."""

    def times(rows: HostArray) -> HostArray:
        found = clock.at(rows)
        return np.rint(found * 1e6).astype("datetime64[us]") if column.kind == "date" else found

    dataset = dataset.assign(drift_time=("drift", times(dataset["drift_row"].values)))
    seen = "rows_seen", times(dataset["rows_seen"].values - 1)
    return dataset.assign_coords(time_seen=seen).assign_attrs(time=column.name)


def _times(problem: Problem, rows: range) -> HostArray:
    return problem.table.read(rows)[:, problem.time] if rows else np.zeros(0)
