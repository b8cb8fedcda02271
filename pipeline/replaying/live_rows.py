"""Read the dictionaries, tables and labels that a program gives an online learner."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import words
from pipeline.data.column import MAX_CLASSES, Column, Form
from pipeline.data.features import Features
from pipeline.data.parsing import frames
from pipeline.data.parsing.few_rows import FewRows
from pipeline.data.parsing.matching import Expected
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Reading
from pipeline.system.redaction import warn

Row = Mapping[Any, Any]


@dataclass(frozen=True)
class RowReader:
    """It reads the columns that the features come from, and the `time`, as `predict` would."""

    columns: tuple[Column, ...]
    target: int
    features: Features
    time: int | None
    missing: Sequence[str] | None  # the words that stand for a gap, if they are not the usual ones

    def read(self, given: Any) -> Table:
        """Read a table, or one row as a dictionary, in which a lacking key is a gap."""
        if isinstance(given, Mapping):
            values = self._values(given)
            # Plain values are spared the milliseconds of the reader of tables.
            row = self._few_rows.row(values.items())
            if row and not any(math.isnan(row[place]) for place in self._without_gaps):
                return Table(self._plain, held=np.array([row]))
            given = frame({self.columns[place].name: value for place, value in values.items()})
        return frames.table(given, Reading(missing=self.missing), self._expected)

    def is_familiar(self, table: Table) -> bool:
        """Tell whether this is a row with only the categories and gaps that have features."""
        return table.columns is self._plain

    def others(self, row: Row) -> dict[str, Any]:
        """Pick the values that belong to no column."""
        names = {words.tidy(str(key)): row[key] for key in row if str(key) not in self._names}
        taken = set(words.found(list(names), list(self._names))) if names else set()
        return {name: value for i, (name, value) in enumerate(names.items()) if i not in taken}

    def _values(self, row: Row) -> dict[int, Any]:
        """Match a row's keys to the columns that are read."""
        with suppress(KeyError):
            return {place: row[name] for place, name in self._read.items()}
        keys, values = [words.tidy(str(key)) for key in row], list(row.values())
        found = words.found(keys, list(self._read.values()))
        if keys and set(found) == {None}:
            needed = words.listed(list(self._read.values()))
            raise InputError(f"The row has none of the learner's inputs, which are {needed}.")
        pairs = list(zip(self._read, found, strict=True))
        lacking = [self._read[place] for place, at in pairs if at is None]
        if lacking and (others := self.others(row)):
            note = f"The row lacks {words.listed(lacking)}, and has {words.listed(list(others))}."
            warn(f"{note} What it lacks is taken for a gap.", stacklevel=2)
        return {place: None if at is None else values[at] for place, at in pairs}

    @cached_property
    def without_time(self) -> "RowReader":
        return replace(self, time=None)

    @cached_property
    def _names(self) -> dict[str, None]:
        return dict.fromkeys(column.name for column in self.columns)

    @cached_property
    def _read(self) -> dict[int, str]:
        places = {*self.features.column.tolist(), *([] if self.time is None else [self.time])}
        return {place: self.columns[place].name for place in sorted(places)}

    @cached_property
    def _few_rows(self) -> FewRows:
        return FewRows(self._expected, self.missing, self.features.category_levels)

    @cached_property
    def _without_gaps(self) -> set[int]:
        return set(self._read) - set(self.features.column[self.features.parts == "missing"])

    @cached_property
    def _plain(self) -> tuple[Column, ...]:
        """The columns, with the categories that have features as their levels."""
        known = self.features.category_levels
        return tuple(
            replace(column, levels=dict.fromkeys(known.get(place, ()), 1))
            for place, column in enumerate(self.columns)
        )

    @cached_property
    def _expected(self) -> Expected:
        forms = tuple(
            column.form if place in self._read else replace(column.form, kind="ignored")
            for place, column in enumerate(self.columns)
        )
        return Expected(forms, "the learner", (forms[self.target].name,), others_allowed=True)


def frame(row: Row) -> pd.DataFrame:
    return pd.DataFrame([list(row.values())], columns=list(map(str, row)), dtype=object)


def present(labels: Iterable[Any], missing: Sequence[str] | None) -> list[Any]:
    """Give labels as Python's own values, and None for each that is missing."""
    gaps: set[Any] = set(missing or ())
    for word in missing or ():
        with suppress(ValueError):
            gaps.add(float(word))
    plain = [label.item() if isinstance(label, np.generic) else label for label in labels]
    for label in plain:
        if not (isinstance(label, str | Real) or label is None or label is pd.NA):
            raise InputError(f"A label cannot be {label!r}. Give a text, a number or None.")
        if label is not pd.NA and label in (math.inf, -math.inf):
            raise InputError(f"A label cannot be {label}. Give None for one that is missing.")
    return [None if pd.isna(label) or label in gaps else label for label in plain]


def values_of(labels: Sequence[Any]) -> HostArray:
    """Give a regression's labels as numbers (rows,), with NaN for None."""
    if texts := [label for label in labels if isinstance(label, str)]:
        raise InputError(f"The label {texts[0]!r} is text. Give numbers, or use OnlineClassifier.")
    return np.array(labels, float)


def positions_of(
    labels: Sequence[Any], classes: Sequence[Any], target: Form
) -> tuple[HostArray, list[Any]]:
    """Give each label's position (rows,), or NaN, and the classes with any new ones at the end."""

    def key(label: Any) -> Any:
        return target.key(label) if target.text and isinstance(label, str) else label

    classes, places = list(classes), {key(label): i for i, label in enumerate(classes)}
    for label in labels:
        if label is not None and key(label) not in places:
            if classes and kind_of(label) != kind_of(classes[0]):
                raise InputError(
                    f"The label {label!r} is not of the type of the class {classes[0]!r}. "
                    "Give all labels as text, as numbers, or as True and False."
                )
            places[key(label)] = len(classes)
            classes.append(label)
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"There are more than {MAX_CLASSES:,} classes. For amounts, use OnlineRegressor."
        )
    return np.array([places.get(key(label), np.nan) for label in labels], float), classes


def kind_of(label: Any) -> str:
    """Name the kind of column that would hold this label."""
    return "cased" if isinstance(label, str) else "boolean" if type(label) is bool else "number"
