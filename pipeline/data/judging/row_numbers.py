"""Find the columns that only number a table's rows. They say nothing about a new row."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from pipeline.data.column import FEW, Column
from pipeline.data.judging.association import MOST_ROWS, ColumnSignals
from pipeline.data.table import Table, thinned
from pipeline.numerics.arrays import HostArray

_TIME = re.compile(
    r"t|ts|yr|(date)?time(stamp|step)?|(date|year|quarter|month|week|day|hour|minute|second)s?"
    r"|period|epoch|step|age|ms|secs?|jahr|tag|año|année"
)
_COUNTER = re.compile(r"rows?|line|record|index|idx|id|no|nr|seq|serial|obs|unnamed")
# Measurements so close together, as rows for each step of the typical gap, would have had ties.
_CROWDED = 30


def left_out(table: Table, targets: Sequence[int], kept: Collection[int] = ()) -> Table:
    """Mark the row numbers as identifiers, unless they are among the targets or the `kept`."""
    columns = list(table.columns)
    suspects = [p for p, c in enumerate(columns) if p not in {*targets, *kept} and _may_count(c)]
    if not suspects or table.rows < _CROWDED:
        return table
    rows = table.sample()
    running = [p for p in suspects if _runs(rows[:, p])]
    others = [
        p for p in table.filled if p in targets or not (p in running or columns[p].identifier)
    ]
    if set(others) <= set(targets):  # there is nothing else to learn from
        return table
    for position in running:
        ordered = thinned(rows[rows[:, position].argsort()], MOST_ROWS)
        if (
            any(map(_COUNTER.fullmatch, columns[position].name_words))
            or any(_is_sorted(ordered[:, other]) for other in others)
            or not ColumnSignals.of(columns, ordered, targets, others).have_a_course()
        ):
            columns[position] = replace(columns[position], identifier=True)
    return replace(table, columns=tuple(columns))


def _may_count(column: Column) -> bool:
    """Tell whether a column has whole numbers that may all differ, and is not named as a time."""
    open_ = column.kind == "number" and not (column.stated or column.identifier or column.unit)
    distinct = column.levels is None or set(column.levels.values()) == {1}
    return open_ and column.whole and distinct and not any(map(_TIME.fullmatch, column.name_words))


def _runs(values: HostArray) -> bool:
    """Tell whether whole numbers were handed out in turn: close together, yet never equal."""
    steps = np.diff(np.sort(values[abs(values) < 2**53])).astype(int)
    if not (len(steps) and steps.all()):
        return False
    return bool(len(steps) * np.gcd.reduce(steps) >= _CROWDED * np.median(steps))


def _is_sorted(values: HostArray) -> bool:
    """Tell whether the rows were sorted by these values, which is not to rise smoothly."""
    steps = np.diff(values := values[~np.isnan(values)])
    changes, distinct = np.count_nonzero(steps), len(np.unique(values))
    if distinct <= FEW:
        return bool(0 < changes < distinct)
    one_way = max((steps > 0).sum(), (steps < 0).sum()) >= 0.98 * changes
    return bool(one_way and np.median(abs(np.diff(steps))) >= 0.7 * np.median(abs(steps)))
