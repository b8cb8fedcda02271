"""Read a few rows value by value, which is much quicker for them than a column at a time.

Only plain values of the expected kinds are read here. Anything else is left to `frames`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pipeline.data import words
from pipeline.data.parsing import frames, matching
from pipeline.data.parsing.matching import Expected
from pipeline.data.parsing.values import LARGEST
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

MOST_ROWS = 32
_MOST_LAYOUTS = 16
_GAPS = type(None), type(pd.NA), type(pd.NaT)
_PLAIN_TYPES = {"number": (float, int, np.float64, np.int64), "boolean": (bool,)}
# For each column that is read: its place in the table, and in the given rows.
_Layout = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class FewRows:
    """It gives what `frames.table` would hold, for rows that would raise no warning there."""

    expected: Expected
    missing: Sequence[str] | None
    levels: Mapping[int, Mapping[str, float]]  # the known categories' codes, by their column
    _layouts: dict[Any, _Layout] = field(default_factory=dict)  # by the columns' names

    def read(self, given: Any) -> HostArray | None:
        """Read a data frame or a matrix as rows × the expected columns, or else give None."""
        is_frame = type(given) is pd.DataFrame
        is_matrix = type(given) is np.ndarray and given.ndim == 2 and given.dtype.kind in "fiuO"
        if not ((is_frame or is_matrix) and given.size and len(given) <= MOST_ROWS):
            return None
        names = tuple(given.columns.tolist()) if is_frame else given.shape[1]
        if (layout := self._layouts.get(names)) is None:
            if len(self._layouts) >= _MOST_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[names] = self._layout(given)
        rows = (given.to_numpy(object) if is_frame else given).tolist()
        block = [self.row([(place, row[source]) for place, source in layout]) for row in rows]
        return np.array(block) if layout and all(block) else None

    def row(self, values: Iterable[tuple[int, Any]]) -> list[float] | None:
        """Read one row from its values, each with its column's place, or else give None."""
        row = [0.0] * len(self.expected.forms)
        for place, value in values:
            if (number := self._number(place, value)) is None:
                return None
            row[place] = number
        return row

    def _layout(self, given: Any) -> _Layout:
        """Match the columns. Give none, if `frames` would refuse them or remark on them."""
        with suppress(InputError):
            header, forms = frames.header(given), self.expected.forms
            sources = enumerate(matching.matched(header, self.expected))
            if not any(matching.doubts(header, self.expected)):
                return [(p, s) for p, s in sources if s is not None and forms[p].kind != "ignored"]
        return []

    def _number(self, place: int, value: Any) -> float | None:
        form, own = self.expected.forms[place], type(value)
        if own in _PLAIN_TYPES.get(form.kind, ()):
            return None if abs(value) >= LARGEST or float(value) in self._marks else float(value)
        if own in _GAPS or (own is float and math.isnan(value)):
            return math.nan
        if form.text and not form.worded and own in (str, int):
            return self._code(place, str(value))
        if form.kind == "date" and isinstance(value, datetime):
            clock = "offset" * bool(value.utcoffset()) if value.tzinfo else "local"
            if {clock, form.clock} != {"local", "offset"} and not getattr(value, "nanosecond", 0):
                seconds = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
                return None if seconds in self._marks else seconds
        return None

    def _code(self, place: int, text: str) -> float | None:
        known = self.levels.get(place, {})
        if text in known:
            return known[text]
        code = self.expected.forms[place].code(text)
        is_name = text == words.tidy(text) and not words.is_missing(text, self.missing, True)
        return code if is_name and code in known.values() else None

    @cached_property
    def _marks(self) -> set[float]:
        return set(words.gap_numbers(self.missing, single=True))
