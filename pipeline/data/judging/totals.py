"""Refuse a spreadsheet's rows of sums, which would be learned and scored as huge outliers."""

import re

import numpy as np

from pipeline.data.column import FEW
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.errors import InputError

_FOOTER_ROWS, _FEWEST_SUMMED, _LOOKED_BACK = 3, 3, 1000
_LABEL = re.compile(r"(?i)\b(sub-?)?totals?\b")


def refuse(problem: Problem) -> None:
    """Refuse a total at the table's end, and labelled subtotals among its first chunk of rows."""
    numbers = [i for i, column in enumerate(problem.table.columns) if column.kind == "number"]
    _refuse_last(problem, numbers)
    _refuse_subtotals(problem, numbers)


def _refuse_subtotals(problem: Problem, numbers: list[int]) -> None:
    """Refuse rows that are labelled as totals, if most of them sum the rows since the last."""
    table = problem.table
    for position, column in enumerate(table.columns):
        levels = column.levels if column.text and column.levels else ()
        if not (codes := [column.code(word) for word in levels if _LABEL.search(word)]):
            continue
        rows = table.read(range(min(problem.rows, table.chunk_rows)))
        places = np.flatnonzero(np.isin(rows[:, position], codes))
        parts = np.split(np.nan_to_num(rows[:, numbers]), places + 1)[:-1]
        # A sum of one value proves nothing, and with a label such as "Total loss" may be chance.
        telling = np.array([np.count_nonzero(part[:-1], axis=0) > 1 for part in parts])
        equal = np.array([np.isclose(part[-1], part[:-1].sum(axis=0), 1e-6, 0) for part in parts])
        proven = (telling & equal).sum(axis=0)
        if np.any(sums := (3 * proven > 2 * telling.sum(axis=0)) & (4 * proven >= len(places))):
            row = places[(telling & equal)[:, sums.argmax()].argmax()]
            raise InputError(
                f"In {table.names[numbers[sums.argmax()]]!r}, row {row + 1:,} is the sum of the "
                f"rows above it, and {column.name!r} calls it a total. Remove all such rows. "
                f"If they are no totals, set rows={problem.rows}."
            )


def _refuse_last(problem: Problem, numbers: list[int]) -> None:
    """Refuse a sum of all rows at or near the table's end, whether or not it has a label."""
    table, rows = problem.table, problem.rows
    tail = np.nan_to_num(table.read(range(max(0, rows - _LOOKED_BACK), rows))[:, numbers])
    for back in range(1, min(_FOOTER_ROWS, len(tail) - _FEWEST_SUMMED) + 1):
        sums = tail[-back]
        # Only a value that stands far above those before it is worth reading the table for.
        if not (towering := abs(sums) > 1.5 * abs(tail[:-back]).max(axis=0)).any():
            continue
        above = rows - back
        total = sum(np.nansum(block[:, numbers], axis=0) for _, block in table.chunks(above))
        # One column of few small whole numbers may add up by chance.
        equal = towering & np.isclose(sums, total, rtol=1e-6, atol=0)
        if equal.sum() > 1 or (equal.any() and (above > FEW or _names_a_total(table))):
            raise InputError(
                f"In {table.names[numbers[equal.argmax()]]!r}, row {above + 1:,} is the sum "
                f"of the rows above it. If it is a total, remove it or set rows={above}. "
                f"If it is not, set rows={rows}."
            )


def _names_a_total(table: Table) -> bool:
    return any("total" in c.key(word) for c in table.columns if c.text for word in c.levels or ())
