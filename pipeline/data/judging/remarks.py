"""Tell the user how each column was read, and what in the table looks like a slip."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pipeline.data import words
from pipeline.data.column import Column
from pipeline.data.features import MOST_CATEGORIES
from pipeline.data.judging import wild_targets
from pipeline.data.problem import Problem

_FEW_NUMBERED = 10
_SHOWN = 12
_HEADINGS = {
    "number": "Numbers",
    "boolean": "True or false",
    "date": "Dates",
    "category": "Categories",
    "cased": "Categories",
    "text": "Free text",
    "identifier": "Left out as identifiers (--read categories=, numbers= or text= keeps one)",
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
