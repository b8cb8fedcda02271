"""Find a table's wild targets, which a fit reads as missing, and name its other likely sentinels.

The rules that tell them from a true tail are in `numerics.extremes`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipeline.data import words
from pipeline.data.problem import Problem, WildTargets
from pipeline.data.table import Table
from pipeline.numerics import extremes
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.extremes import OPEN, Bounds, outside
from pipeline.numerics.moments import Moments

_NAMED_ROWS = 20
_SENTINEL_RANGES = 3


def found(problem: Problem, heavy_tail: bool = False, earlier: Moments | None = None) -> Problem:
    """Give the problem with a record of each regressed target that has wild values.

    With a `heavy_tail`, an exposure or an offset, only sentinels and absurd values are wild.
    The `earlier` targets of a model that goes on judge rows that are too few to judge themselves.
    """
    if problem.classes:
        return problem
    tables = [problem.table.head(problem.rows), *filter(None, [problem.test])]
    sample = np.concatenate([_weighing(problem, table.sample()) for table in tables])
    records = []
    for output, target in enumerate(problem.targets):
        rows = _with_ends(problem, tables, sample, target)
        y = rows[:, target]
        inputs = rows[:, problem.used_as("input", "exposure", "offset")]
        bounds, doubtful = extremes.target_bounds(y, inputs, heavy_tail or bool(problem.given))
        if earlier:
            bounds = _later_bounds(y, earlier[np.array([output])], bounds)
        if outside(y, bounds).any():
            note = (
                f"{_named(tables, target, bounds)} Such wild values and sentinels are set aside: "
                "neither learned nor scored. If they are true, set keep_wild=True."
            )
            records.append(WildTargets(target, *bounds, note))
        if outside(y, doubtful).sum() > outside(y, bounds).sum():
            note = (
                f"{_named(tables, target, doubtful)} They are taken for a true tail, and "
                "learned. If they are mistakes, correct them."
            )
            records.append(WildTargets(target, *OPEN, note))
    return replace(problem, wild=tuple(records))


def among_later(y: HostArray, beyond: HostArray, reach: float) -> HostArray:
    """Mark sentinels, and values beyond reach unless they are so many as to be a new level.

    `beyond` says by how many of the earlier targets' ranges each value passes them.
    """
    codes = list(filter(extremes.is_surely_sentinel, np.unique(y[beyond > _SENTINEL_RANGES])))
    far = (beyond > reach) & ~(coded := np.isin(y, codes))
    return np.asarray(coded | (far & (far.sum() <= max(1, extremes.most_wild(len(y))))))


def _later_bounds(y: HostArray, earlier: Moments, own: Bounds) -> Bounds:
    """Widen the rows' `own` bounds to the earlier range, and narrow them to what that rules out."""
    low, high = float(earlier.low[0]), float(earlier.high[0])
    beyond = np.maximum(y - high, low - y) / (high - low or np.inf)
    wild = y[among_later(y, beyond, extremes.reach(earlier)[0])]
    least, most = min(own[0], np.nextafter(low, -np.inf)), max(own[1], np.nextafter(high, np.inf))
    return float(wild[wild < low].max(initial=least)), float(wild[wild > high].min(initial=most))


def sentinel_notes(problem: Problem, from_file: bool = True) -> Iterator[str]:
    """Warn of numbers that may mark a gap. Only rows `from_file` have the option missing=."""
    columns = problem.table.columns
    holders: dict[str, list[str]] = defaultdict(list)
    if not (
        numbers := [i for i in problem.used_as("input", "target") if columns[i].kind == "number"]
    ):
        return
    rows = problem.without_wild().table.head(problem.rows).sample()
    for position in numbers:
        for code in extremes.sentinels(rows[:, position]):
            holders[extremes.spelled(code)].append(repr(columns[position].name.strip()))
    if holders:
        found = [f"{code} in {words.listed(names)}" for code, names in holders.items()]
        cure = f"add --read missing={','.join(holders)}" if from_file else "replace it with NaN"
        yield (
            f"Many rows have a value far from all the others: {'; '.join(found[:5])}. "
            f"It is taken as a number. If it means that the value is missing, {cure}."
        )


def _weighing(problem: Problem, rows: HostArray) -> HostArray:
    return rows if problem.weight is None else rows[rows[:, problem.weight] > 0]


def _with_ends(problem: Problem, tables: list[Table], sample: HostArray, target: int) -> HostArray:
    """Add to a sample the farthest rows beyond its targets, if ingest met any that are far."""
    rows = sample[np.isfinite(sample[:, target])]
    if not len(rows):
        return rows
    low, high, beyond = rows[:, target].min(), rows[:, target].max(), rows[:0]
    columns = [table.columns[target] for table in tables]
    if all(max(column.high - high, low - column.low) <= high - low for column in columns):
        return rows
    for chunk in (chunk for table in tables for _, chunk in table.chunks()):
        chunk = _weighing(problem, chunk[(chunk[:, target] < low) | (chunk[:, target] > high)])
        beyond = np.concatenate([beyond, chunk])
        farthest = np.argsort(-abs(beyond[:, target] - low / 2 - high / 2))
        beyond = beyond[farthest[: 2 * extremes.MOST_ABSURD]]
    return np.concatenate([rows, beyond])


def _named(tables: list[Table], target: int, bounds: Bounds) -> str:
    """Read the target's column, to count the rows outside these bounds and name the first."""
    count, named, least, greatest = 0, list[str](), np.inf, -np.inf
    for table, where in zip(tables, ("", " of test_data"), strict=False):
        for start, chunk in table.chunks():
            y = chunk[:, target]
            wild = np.flatnonzero(outside(y, bounds))
            sound = y[(bounds[0] < y) & (y < bounds[1])]
            least, greatest = sound.min(initial=least), sound.max(initial=greatest)
            first = wild[: _NAMED_ROWS - len(named)]
            named += [f"{start + row + 1}{where} ({y[row]:.6g})" for row in first]
            count += len(wild)
    which = f"{count:,} rows lie" if count > 1 else "a row lies"
    return (
        f"In {tables[0].names[target].strip()!r}, {which} far from the others, which are between "
        f"{least:.6g} and {greatest:.6g}: row{'s' * (count > 1)} "
        f"{', '.join(named)}{' and more' * (count > len(named))}."
    )
