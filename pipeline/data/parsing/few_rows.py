"""Read a few rows value by value, which is much quicker for them than a column at a time.

Only plain values of the expected kinds are read here. Anything else is left to `frames`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.data.parsing import frames, matching
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.parsing.matching import Expected
from pipeline.data.parsing.values import LARGEST
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

MOST_ROWS = 32
_MOST_LAYOUTS = 16
_GAPS = type(None), type(pd.NA), type(pd.NaT)
# For each column that is read: its place in the table and in the given rows, and its reader.
_Layout = Sequence[tuple[int, int, Callable[[Any], float]]]


class _NotPlain(Exception):
    """This value needs the full rules, or a warning."""


@dataclass(frozen=True)
class FewRows:
    """It gives what `frames.table` would hold, for rows that would raise no warning there."""

    expected: Expected
    missing: Sequence[str] | None
    codes: Mapping[int, HostArray]  # of the known categories, by their column's position
    _layouts: dict[Any, _Layout | None] = field(default_factory=dict)  # by the columns' names

    def read(self, given: Any) -> HostArray | None:
        """Read a data frame or a matrix as rows × the expected columns, or else give None."""
        is_frame = type(given) is pd.DataFrame
        is_matrix = type(given) is np.ndarray and given.ndim == 2 and given.dtype.kind in "fiuO"
        if not ((is_frame or is_matrix) and given.size and len(given) <= MOST_ROWS):
            return None
        names = tuple(given.columns.tolist()) if is_frame else given.shape[1]
        if names not in self._layouts:
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            self._layouts[names] = self._layout(frames.header(given))
        if not (layout := self._layouts.get(names)):
            return None
        rows = (given.to_numpy(object) if is_frame else given).tolist()
        block = [[0.0] * len(self.expected.forms) for _ in rows]
        with suppress(_NotPlain):
            for row, values in zip(block, rows, strict=True):
                for place, source, read in layout:
                    row[place] = math.nan if type(values[source]) in _GAPS else read(values[source])
            return np.array(block)
        return None

    def _layout(self, header: Header) -> _Layout | None:
        try:
            sources = matching.matched(header, self.expected)
        except InputError:
            return None
        if list(matching.doubts(header, self.expected)):
            return None
        return [
            (place, source, self._reader(place, form))
            for place, (form, source) in enumerate(zip(self.expected.forms, sources, strict=True))
            if form.kind != "ignored" and source is not None
        ]

    def _reader(self, place: int, form: Form) -> Callable[[Any], float]:
        if form.text:
            known = frozenset(self.codes[place].tolist() if place in self.codes else ())
            return partial(_category, form, self.missing, known)
        return partial(_number, form, set(words.gap_numbers(self.missing, single=True)))


def _number(form: Form, marks: set[float], value: Any) -> float:
    own, kind = type(value), form.kind
    if kind == "date" and own is pd.Timestamp and not value.nanosecond:
        if form.clock == ("offset" if value.tz is None else "local"):
            raise _NotPlain
        value = float(value.asm8.astype("datetime64[us]").astype(np.int64)) / 1e6
    elif not (own is bool if kind == "boolean" else kind == "number" and own in (float, int)):
        raise _NotPlain
    if abs(value) >= LARGEST or float(value) in marks:
        raise _NotPlain
    return float(value)


def _category(
    form: Form, missing: Sequence[str] | None, known: frozenset[float], value: Any
) -> float:
    if type(value) is float and math.isnan(value):
        return math.nan
    if type(value) not in (str, int):
        raise _NotPlain
    code = form.code(text := str(value))
    if code not in known or text != words.tidy(text) or words.is_missing(text, missing, True):
        raise _NotPlain
    return code
