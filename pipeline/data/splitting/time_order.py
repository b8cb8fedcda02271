"""Find the column of dates that a table's rows follow, which a fit takes as its time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipeline.data.column import FEW
from pipeline.data.problem import Problem
from pipeline.data.sources.catalog import Entry
from pipeline.data.splitting.split import counted_tests
from pipeline.data.table import SAMPLE_CHUNKS, Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit

_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "year", "month", "week", "day"}
# Rows are sorted by a column if this share of its changes go one way. Each shop's first row is one
# that does not, and shuffled rows give a half.
_ONE_WAY = 0.74
# They still follow a column whose ranks correlate so well with theirs, as in a log of late events.
_CORRELATED = 0.95
# The shares of rows that may lack a time, and so be left out, and that may all have one time.
_MOST_GAPS, _MOST_AT_ONCE = 0.05, 0.25
# Test rows that the user chose count as later if this share of them are.
_LATER = 0.9


def with_time(step: Fit, problem: Problem, entry: Entry | None) -> Problem:
    """Settle `time=auto` for a step. A split that the user chose is never changed by it."""
    if problem.time is None and (step.lags or problem.series):
        return _with_needed_time(problem, "lags" if step.lags else "series")
    if not problem.time_is_auto:
        return problem
    time = _followed(problem, _dated(problem))
    if time is None or (step.test_after is None and not _tests_later(step, problem, entry, time)):
        return problem
    return replace(problem, time=time)


def notes(problem: Problem, what: str) -> Iterator[str]:
    """Warn that `what` was drawn at random, if the rows follow numbers that are named as a time.

    Those are not taken unasked, as a month or a day may start again with every year.
    """
    columns = problem.table.columns
    numbers = (i for i in _beside_targets(problem) if columns[i].kind == "number")
    named = [i for i in numbers if not _TIME_WORDS.isdisjoint(columns[i].name_words)]
    if problem.time_is_auto and (time := _followed(problem, named)) is not None:
        yield (
            f"The rows follow {columns[time].name!r}. If that is a time, {what} may flatter the "
            f"model. To test on later rows, set time={columns[time].name}."
        )


def _with_needed_time(problem: Problem, setting: str) -> Problem:
    """Take the only dates or those that the rows follow, as if the user had named them."""
    dated = [i for i in _dated(problem) if i not in problem.series]
    time = dated[0] if len(dated) == 1 else _followed(problem, dated)
    if time is None or not problem.time_is_auto:
        name = problem.table.names[dated[0]] if dated else "COLUMN"
        raise InputError(f"{setting} needs the column of times. Set time={name}, or leave it out.")
    return replace(problem, time=time, time_is_auto=False)


def _dated(problem: Problem) -> list[int]:
    return [i for i in _beside_targets(problem) if problem.table.columns[i].kind == "date"]


def _beside_targets(problem: Problem) -> list[int]:
    taken = {*problem.targets, problem.weight, problem.groups}
    return [i for i in range(len(problem.table.columns)) if i not in taken]


def _followed(problem: Problem, positions: Sequence[int]) -> int | None:
    """Find the one of these columns that the rows with a target follow most closely, if any."""
    if not positions:
        return None
    sample = _sample(problem.table, range(problem.rows), [*positions, problem.targets[0]])
    orders = [_order(times) for times in sample[~np.isnan(sample[:, -1]), :-1].T]
    return positions[orders.index(max(orders))] if max(orders) else None


def _order(times: HostArray) -> float:
    """Measure how closely rows follow their times: 0 if they do not, and above 1 if sorted.

    Of sorted columns, the one that changes most often is highest, so a sale's day beats its month.
    """
    known = times[np.isfinite(times)]
    if len(known) <= max(FEW, (1 - _MOST_GAPS) * len(times)):
        return 0
    _, places, counts = np.unique(known, return_inverse=True, return_counts=True)
    if counts.max() > _MOST_AT_ONCE * len(known):
        return 0
    ways = np.sign(np.diff(known))
    net, changes = abs(float(ways.sum())), np.count_nonzero(ways)
    # Among shuffled rows, the deviation of `net` is the root of a third of the changes.
    if net >= max((2 * _ONE_WAY - 1) * changes, 4 * (changes / 3) ** 0.5):
        return net
    ranks = (counts.cumsum() - counts / 2)[places]
    correlation = abs(float(np.corrcoef(ranks, np.arange(len(known)))[0, 1]))
    return correlation if correlation >= _CORRELATED else 0


def _tests_later(step: Fit, problem: Problem, entry: Entry | None, time: int) -> bool:
    """Say whether the test rows are free to be the latest, or are the latest as they stand."""
    rows, table = range(problem.rows), problem.table
    count, random = counted_tests(step, problem.rows, entry)
    if problem.test:
        tested = _sample(problem.test, range(problem.test.rows), [time])
    elif problem.groups is not None or random or count >= len(rows):
        return False
    elif count:
        rows, tested = rows[:-count], _sample(table, rows[-count:], [time])
    else:
        return True
    trained = _sample(table, rows, [time])
    last = np.max(trained, initial=-np.inf, where=np.isfinite(trained))
    return bool(np.mean(tested >= last) >= _LATER)


def _sample(table: Table, rows: range, positions: Sequence[int]) -> HostArray:
    """Read some columns of evenly spaced runs of these rows, from the first run to the last."""
    size = table.chunk_rows
    starts = np.linspace(0, (len(rows) - 1) // size, SAMPLE_CHUNKS).round().astype(int) * size
    runs = (rows[start : start + size] for start in np.unique(starts))
    return np.concatenate([table.read(run)[:, positions] for run in runs])
