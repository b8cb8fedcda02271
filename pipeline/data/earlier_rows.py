"""Match a new table to the features and classes that a stored learner had in earlier rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pipeline.data import words
from pipeline.data.classes import Classes, classes_of, described_kind
from pipeline.data.column import Column, Form
from pipeline.data.features import Feature, Features
from pipeline.data.parsing import integers
from pipeline.data.table import Table
from pipeline.errors import InputError


def features_as_before(table: Table, listed: Sequence[Feature], forms: Sequence[Form]) -> Features:
    """Find a stored learner's features in this table."""
    columns = list(table.columns)
    spelled: dict[tuple[str, str], str] = {}
    positions = words.found(table.names, [form.name for form in forms])
    for form, position in zip(forms, positions, strict=True):
        if position is None:
            raise InputError(
                f"The stored learner needs the column {form.name!r}, which this table lacks. "
                "Give the new rows the same header as the earlier ones."
            )
        column = columns[position]
        if form.text and column.text and (form.as_declared or column.as_declared):
            levels = [level for source, *_, level in listed if source == form.name and level]
            _check_apart(column, levels, form.as_declared)
            if form.kind == "category":
                spelled |= {(form.name, a): b for a, b in _respelled(levels, column).items()}
        elif column.kind not in (form.kind, "empty"):
            raise _changed_kind(column, form.kind)
        columns[position] = replace(column, name=form.name)
    now = [(source, part, spelled.get((source, level), level)) for source, part, level in listed]
    return Features.bound(now, columns)


def classes_as_before(column: Column, task: str, earlier: Sequence[Classes]) -> Classes:
    """List the classes that stored learners know, together with any new ones of this target.

    One night's rows may lack classes, bring new ones, or have no label at all.
    """
    known = [label for classes in earlier for label in classes or ()]
    before = "classification" if known else "regression"
    if task not in ("auto", before):
        raise InputError(f"The stored learner does {before}, not {task}. Set task={before}.")
    wide = column.kind == "number" and _are_too_long(known)
    known = list(map(int, known)) if wide else known
    kind = {str: "category", bool: "boolean"}.get(type(known[0]), "number") if known else "number"
    if column.kind == "empty":
        column = replace(column, kind="cased" if kind == "category" else kind)
    if described_kind(column.kind) != described_kind(kind):
        raise _changed_kind(column, kind)
    if not known:
        return None
    if column.text:
        _check_apart(column, known)
    if column.levels is not None:  # the stored spellings outnumber any new ones
        column = replace(column, levels={**column.levels, **dict.fromkeys(known, 2**62)})
    classes = classes_of(column, before)
    if column.kind == "number" and not wide and _are_too_long(classes or ()):
        raise InputError(
            f"The target {column.name!r} has gained labels of more than 64 bits. "
            f"Replay all rows again, with --read categories={column.name}."
        )
    return classes


def _are_too_long(labels: Sequence[Any]) -> bool:
    """Tell whether these are whole numbers that are held as text, since no integer type fits."""
    digits = all(isinstance(c, str) and c.removeprefix("-").isdecimal() for c in labels)
    return bool(labels) and digits and not integers.fit_64_bits(list(map(int, labels)))


def _changed_kind(column: Column, before: str) -> InputError:
    setting = {"number": "numbers", "category": "categories", "date": "dates"}.get(before, before)
    option = f", or add --read {setting}={column.name}" * (before != "boolean")
    return InputError(
        f"The column {column.name!r} holds {described_kind(column.kind)}, where the stored learner "
        f"had {described_kind(before)}. Write it as in the earlier rows{option}."
    )


def _respelled(levels: Sequence[str], column: Column) -> dict[str, str]:
    """Find the declared level that stands for each stored category, whose case did not matter."""
    declared = list(column.levels or ())
    pairs = zip(levels, words.found(declared, levels), strict=True)
    return {level: declared[place] for level, place in pairs if place is not None}


def _check_apart(column: Column, levels: Sequence[str], declared: bool = True) -> None:
    """Refuse plain text in which a stored learner's levels have been merged, or taken for gaps."""
    merged = len(set(map(column.key, levels))) < len(set(levels))
    names = [level for level in levels if level.casefold() in words.MISSING]
    lost = column.gaps and declared and column.kind == "category" and names
    if merged or (lost and not set(names) & set(column.levels or ())):
        raise InputError(
            f"The stored learner keeps the levels of {column.name!r} as they were declared: "
            f"{words.listed(levels)}. To read plain text so, add --read cased={column.name}"
            f"{' missing=' * bool(names)}"
        )
