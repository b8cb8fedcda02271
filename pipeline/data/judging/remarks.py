"""Tell the user how each column was read, and what in the table looks like a slip."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pipeline.data import words
from pipeline.data.column import FEW, Column
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.judging import wild_targets
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.errors import InputError

_FEW_NUMBERED = 10
_SHOWN = 12
_FOOTER_ROWS, _FEWEST_SUMMED, _LOOKED_BACK = 3, 3, 1000
_HEADINGS = {
    "number": "Numbers",
    "boolean": "True or false",
    "date": "Dates",
    "category": "Categories",
    "cased": "Categories",
    "identifier": "Left out as identifiers (--read categories= or numbers= keeps one)",
    "empty": "Left out as empty",
    "ignored": "Ignored",
}


def described(problem: Problem) -> list[dict[str, Any]]:
    """Describe the columns for the store, from which new rows are read in the same way."""
    return [
        vars(column.form) | {"use": problem.use(position), "missing": column.gaps}
        for position, column in enumerate(problem.table.columns)
    ]


def reading(problem: Problem) -> Iterator[str]:
    listed = defaultdict(list)
    for position, column in enumerate(problem.table.columns):
        if column.name:
            use = problem.use(position)
            listed[_HEADINGS[use if use in _HEADINGS else column.kind]].append(_detailed(column))
    for heading, names in listed.items():
        more = f" and {len(names) - _SHOWN:,} more" * (len(names) > _SHOWN)
        yield f"{heading}: {', '.join(names[:_SHOWN])}{more}"


def doubts(problem: Problem) -> Iterator[str]:
    for position, column in enumerate(problem.table.columns):
        if not (column.text and column.levels and problem.use(position) in ("input", "target")):
            continue
        name, categories = repr(column.name), column.named()
        usual = {column.key(word): word for word in categories}
        if other := next((w for w in column.levels if usual.get(column.key(w), w) != w), None):
            yield (
                f"In {name}, {other!r} is read as {usual[column.key(other)]!r}. "
                f"To keep such spellings apart, add --read cased={column.name}."
            )
        if column.apart:
            yield f"In {name}, these are categories of their own: {words.listed(column.apart)}"
        numbered = [word for word in categories if any(map(str.isdigit, word))]
        if len(numbered) > _FEW_NUMBERED and not column.stated:
            yield (
                f"{name} is read as categories, such as {numbered[0]!r}. If they are amounts, "
                f"add --read numbers={column.name}. If dates, add --read date_format=FORMAT."
            )
        if len(categories) > MOST_CATEGORIES and position not in problem.targets:
            yield f"In {name}, a dense layer takes only the {MOST_CATEGORIES} commonest categories."
    yield from wild_targets.sentinel_notes(problem)


def refuse_total(problem: Problem) -> None:
    """Refuse a spreadsheet's row of sums, at or near its end, which would be a huge outlier."""
    table, rows = problem.table, problem.rows
    numbers = [i for i, column in enumerate(table.columns) if column.kind == "number"]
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


def _detailed(column: Column) -> str:
    details = []
    if column.text and column.levels and not column.identifier:
        details.append(f"{len(column.categories()):,}")
    if column.kind == "date" and column.pattern:
        details.append(column.pattern)
    if column.pattern == ",":
        details.append("decimal commas")
    if column.unit:
        details.append(column.unit)
    if column.gaps and column.levels != {}:
        details.append(f"{column.gaps:,} missing")
    return f"{column.name} ({', '.join(details)})" if details else column.name
