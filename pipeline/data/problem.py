"""What to learn from a table: which target, which task and which inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from pipeline.data import features, words
from pipeline.data.column import FEW, MAX_CATEGORIES, MAX_CLASSES, Column, Form
from pipeline.data.features import Feature, Features
from pipeline.data.parsing import integers
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, namespace
from pipeline.settings import Data

_Classes = tuple[Any, ...] | None
_ANOTHER = "choose another column with --target"


@dataclass(frozen=True)
class Problem:
    table: Table
    rows: int  # the first so many of the table's
    targets: tuple[int, ...]
    weight: int | None
    # The labels in sorted order, or None for regression.
    classes: _Classes
    groups: int | None = None
    test: Table | None = None  # from a file of its own

    @classmethod
    def posed(
        cls, table: Table, data: Data, earlier: Sequence[_Classes] = (), test: Table | None = None
    ) -> "Problem":
        """`earlier` has the classes, or None, of each stored learner that goes on here."""
        if (data.rows or 0) > table.rows:
            raise InputError(f"rows is {data.rows:,}, but the data has {table.rows:,}. Lower it.")
        if data.target is None:
            targets: tuple[int, ...] = (_default_target(table),)
        else:
            listed = [data.target] if isinstance(data.target, str | int) else data.target
            targets = tuple(dict.fromkeys(table.position(name, "--target") for name in listed))
        if len(targets) > 1 and data.task == "classification":
            raise InputError("Several targets are for regression. Classify one target at a time.")
        task = "regression" if len(targets) > 1 else data.task
        columns = [table.columns[target] for target in targets]
        if earlier:
            classes = _with_earlier(columns[0], task, earlier)
        else:
            classes, *_ = (_classes(column, task) for column in columns)
        if test and classes:
            classes = _classes(columns[0] + test.columns[targets[0]], "classification")
        weight = _beside(table, data.weight, "weight", targets, ("number",))
        groups = _beside(table, data.groups, "groups", targets, ())
        coded = [*(targets if classes else ()), *([] if groups is None else [groups])]
        table, test = table.coded(coded), test and test.coded(coded)
        return cls(table, data.rows or table.rows, targets, weight, classes, groups, test)

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def class_count(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @property
    def outputs(self) -> int:
        return len(self.targets) if self.classes is None else len(self.classes)

    @property
    def target_names(self) -> list[str]:
        return [self.table.columns[target].name for target in self.targets]

    def use(self, position: int) -> str:
        """What becomes of a column, unless a step lists its own inputs."""
        column = self.table.columns[position]
        if position in self.targets:
            return "target"
        if position in (self.weight, self.groups):
            return "weight" if position == self.weight else "groups"
        if column.identifier:
            return "identifier"
        if column.kind == "ignored" or (column.role == "coordinate" and not column.stated):
            return "ignored"
        return "empty" if column.levels == {} else "input"

    def inputs(self, chosen: Sequence[str | int] | None = None) -> list[int]:
        """The positions of the chosen columns, or of all that can serve."""
        if chosen is None:
            positions = [i for i in range(len(self.table.columns)) if self.use(i) == "input"]
        else:
            positions = list(dict.fromkeys(self.table.position(c, "inputs") for c in chosen))
        if leaked := [position for position in positions if position in self.targets]:
            raise InputError(
                f"The inputs include the target {self.table.columns[leaked[0]].name!r}. "
                "Remove it from them, or choose another --target."
            )
        if not positions:
            raise InputError(
                f"There is no input beside the target {self.target_names[0]!r}: any other columns "
                "are empty, ignored or identifiers. Check what separates them, or add --read "
                "delimiter=MARK or --read categories=NAME."
            )
        for column in (self.table.columns[position] for position in positions):
            if (
                column.kind == "ignored"
                or column.levels == {}
                or (column.text and not column.levels)
            ):
                raise InputError(
                    f"{column.name!r} cannot be an input: it is ignored, empty or an identifier, "
                    f"or has more than {MAX_CATEGORIES:,} categories. Leave it out."
                )
        return positions

    def features(self, chosen: Sequence[str | int] | None = None, noise: int = 0) -> Features:
        """`noise` more features stand for columns that the reader adds after the table's."""
        added = [Column(f"noise {i + 1}") for i in range(noise)]
        columns = [*(self.table.columns[position] for position in self.inputs(chosen)), *added]
        listed = [feature for column in columns for feature in features.offered(column)]
        return Features.bound(listed, [*self.table.columns, *added])

    def features_as_before(
        self, listed: Sequence[Feature], forms: Sequence[Form]
    ) -> tuple[Features, list[str]]:
        """A stored learner's features in this table, and notes on what it cannot use."""
        columns, unseen = list(self.table.columns), []
        spelled: dict[tuple[str, str], str] = {}
        positions = words.found(self.table.names, [form.name for form in forms])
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
            known = {
                column.key(spelled.get((source, level), level))
                for source, _, level in listed
                if source == form.name
            }
            offered = (f for f in features.offered(column) if f[1] == "category")
            unseen += [features.name_of(f) for f in offered if column.key(f[2]) not in known]
        note = (
            f"The stored learner has no input for the new categories {words.listed(unseen)}. "
            "It takes each for none of those that it knows."
        )
        now = [
            (source, part, spelled.get((source, level), level)) for source, part, level in listed
        ]
        return Features.bound(now, columns), [note] * bool(unseen)

    def weights(self, block: Array) -> Array:
        if self.weight is None:
            return namespace(block).ones(len(block))
        weights = block[:, self.weight].copy()
        if (weights < 0).any():
            raise InputError(
                f"The weight column {self.table.columns[self.weight].name!r} holds "
                f"{float(weights.min()):g}. Make every weight 0 or more."
            )
        return weights

    def labels(self, block: Array) -> Array:
        """Each row's position in `classes`, or its target value. NaN where it has none."""
        values, column = block[:, self.targets[0]], self.table.columns[self.targets[0]]
        if self.classes is None or column.levels == {}:
            return values.copy()
        xp = namespace(block)
        codes = np.array(
            [column.code(c) if column.text else integers.code(c) for c in self.classes]
        )
        order, missing = codes.argsort(), xp.isnan(values)
        places = xp.searchsorted(xp.asarray(codes[order]), xp.where(missing, codes.min(), values))
        return xp.where(missing, values, xp.asarray(order)[places])


def _default_target(table: Table) -> int:
    own = [i for i, column in enumerate(table.columns) if column.name and not column.role]
    if not own:
        raise InputError("Every column is a coordinate or a folder's name. Name one with --target.")
    return own[-1]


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


def _beside(
    table: Table,
    wanted: str | int | None,
    setting: str,
    targets: Sequence[int],
    kinds: Sequence[str],
) -> int | None:
    if wanted is None:
        return None
    position = table.position(wanted, setting)
    column = table.columns[position]
    if position in targets or column.kind == "ignored" or (kinds and column.kind not in kinds):
        raise InputError(
            f"{column.name!r} is {'the target' if position in targets else _holding(column.kind)}, "
            f"so it cannot be the {setting}. Choose another {setting}, or another --target."
        )
    return position


def _holding(kind: str) -> str:
    return {"category": "text", "cased": "text", "number": "numbers", "date": "dates"}.get(
        kind, kind
    )


def _with_earlier(column: Column, task: str, earlier: Sequence[_Classes]) -> _Classes:
    """One night's rows may lack classes, bring new ones, or have no label at all."""
    known = [label for classes in earlier for label in classes or ()]
    before = "classification" if known else "regression"
    if task not in ("auto", before):
        raise InputError(f"The stored learner does {before}, not {task}. Set task={before}.")
    wide = column.kind == "number" and _are_too_long(known)
    known = list(map(int, known)) if wide else known
    kind = {str: "category", bool: "boolean"}.get(type(known[0]), "number") if known else "number"
    if column.kind == "empty":
        column = replace(column, kind="cased" if kind == "category" else kind)
    if _holding(column.kind) != _holding(kind):
        raise _changed_kind(column, kind)
    if not known:
        return None
    if column.text:
        _check_apart(column, known)
    if column.levels is not None:  # the stored spellings outnumber any new ones
        column = replace(column, levels={**column.levels, **dict.fromkeys(known, 2**62)})
    classes = _classes(column, before)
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
        f"The column {column.name!r} holds {_holding(column.kind)}, where the stored learner had "
        f"{_holding(before)}. Write it as in the earlier rows{option}."
    )


def _classes(column: Column, task: str) -> _Classes:
    name = f"The target {column.name!r}"
    if column.kind in ("ignored", "date"):
        what = "holds dates" if column.kind == "date" else "is ignored"
        raise InputError(f"{name} {what}. To learn something else, {_ANOTHER}.")
    levels = column.categories() if column.text and column.levels else column.levels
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
    whole = all(
        isinstance(level, int) or (float(level).is_integer() and abs(float(level)) < integers.EXACT)
        for level in levels
    )
    if task == "auto" and not (whole and len(levels) <= FEW):
        return None
    if not all(level == int(level) for level in levels):
        return tuple(sorted(float(c) if float(c) == c else _refuse_rounding(name) for c in levels))
    if not (whole or any(float(level) != level for level in levels)):
        return tuple(sorted(map(float, levels)))
    labels = sorted(map(int, levels))
    return tuple(labels if integers.fit_64_bits(labels) else map(str, labels))


def _refuse_rounding(name: str) -> NoReturn:
    raise InputError(
        f"{name} mixes fractions with whole numbers of over 15 digits. "
        "To keep every digit, add --read categories=NAME."
    )
