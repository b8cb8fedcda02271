"""List a target's classes, and refuse a target that does not suit its task."""

from typing import Any, NoReturn

from pipeline.data import words
from pipeline.data.column import MAX_CLASSES, Column
from pipeline.data.parsing import integers
from pipeline.errors import InputError

# The labels in sorted order, or None for regression.
Classes = tuple[Any, ...] | None
_HOLDING = {"category": "text", "cased": "text", "number": "numbers", "date": "dates"}
_ANOTHER = "choose another column with --target"


def classes_of(column: Column, task: str) -> Classes:
    """List a target's classes, or give None to regress it."""
    name = f"The target {column.name!r}"
    if column.kind in ("ignored", "date"):
        what = "holds dates" if column.kind == "date" else "is ignored"
        raise InputError(f"{name} {what}. To learn something else, {_ANOTHER}.")
    levels = column.counts()
    if levels is not None and len(levels) < 2:
        value = repr(next(iter(levels))) if levels else "missing"
        raise InputError(
            f"{name} is {value} in every row, so there is nothing to learn: {_ANOTHER}."
        )
    if column.text and task == "regression":
        raise InputError(
            f"{name} holds text, so it cannot be regressed. Set task=classification, or {_ANOTHER}."
        )
    if (levels is None or len(levels) > MAX_CLASSES) and (column.text or task == "classification"):
        cure = "If they are amounts, write plain numbers" if column.text else "Set task=regression"
        raise InputError(
            f"{name} has more than {MAX_CLASSES:,} values, too many for classes. "
            f"{cure}, or {_ANOTHER}."
        )
    if levels is None or task == "regression":
        return None
    if column.text:
        return tuple(levels)
    if column.kind == "boolean":
        return False, True
    whole = all(map(integers.is_exact, levels))
    if not all(level == int(level) for level in levels):
        return tuple(sorted(float(c) if float(c) == c else _refuse_rounding(name) for c in levels))
    if not (whole or any(float(level) != level for level in levels)):
        return tuple(sorted(map(float, levels)))
    labels = sorted(map(int, levels))
    return tuple(labels if integers.fit_64_bits(labels) else map(str, labels))


def positive_among(classes: Classes, wanted: str | float | None) -> int:
    """Find the position of the class that `positive` names. Without a name it is the second."""
    if wanted is None:
        return 1
    if classes is None or len(classes) != 2:
        found = f"has {len(classes)} classes" if classes else "is regressed"
        raise InputError(
            f"positive names one of two classes, and this target {found}. "
            f"Leave it out, or {_ANOTHER}."
        )
    place = classes.index(wanted) if wanted in classes else None
    if place is None and (place := words.find([str(c) for c in classes], str(wanted))) is None:
        raise InputError(
            f"positive names {wanted!r}, which is not a class. "
            f"Choose {classes[0]!r} or {classes[1]!r}."
        )
    return place


def _refuse_rounding(name: str) -> NoReturn:
    raise InputError(
        f"{name} mixes fractions with whole numbers of over 15 digits. "
        "To keep every digit, add --read categories=NAME."
    )


def described_kind(kind: str) -> str:
    """Say in a message's words what a column of this kind holds."""
    return _HOLDING.get(kind, kind)
