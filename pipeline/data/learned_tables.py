"""Mark the tables that a model has learned, so that it never learns or is scored on one again.

A mark is a hash of a run of rows, at a table's start or its end. No single row is hashed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from pipeline.data.splitting.lottery import row_keys
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

_RUN, _FEWEST_DISTINCT = 32, 8  # a run of fewer different rows could come again by chance
_MOST_TABLES = 4096
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NAME = "learned_tables"


@dataclass(frozen=True)
class LearnedTables:
    """Each row of `marks` has a table's number of rows, and the marks of its start and its end.

    A mark is 0 where there is none.
    """

    marks: HostArray  # uint64

    @classmethod
    def stored(cls, step: xr.Dataset) -> Self:
        return cls(step[_NAME].values if _NAME in step else np.zeros((0, 3), np.uint64))

    def variables(self) -> xr.Dataset:
        return xr.Dataset({_NAME: (("learned_table", "table_field"), self.marks)})

    def including(self, table: Table, rows: int, positions: Sequence[int]) -> Self:
        """Add a table's first so many rows, by their values in these columns."""
        run, marks = min(rows, _RUN), []
        for start in 0, rows - run:
            keys = row_keys(table.read(range(start, start + run)), positions)
            marks.append(_runs(keys, run)[0] * (len(np.unique(keys)) >= _FEWEST_DISTINCT))
        own = np.array([[rows, *marks]], np.uint64)
        return type(self)(np.concatenate([self.marks[1 - _MOST_TABLES :], own]))

    def leading(self, table: Table, positions: Sequence[int], store: str) -> int:
        """Count the learned rows that a table starts with, and refuse any that lie after others."""
        known, spans, changed = self._found(table, positions), [], list[tuple[int, int]]()
        for rows, first, last in self.marks.tolist():
            if last in known:
                stop = known[last] + min(rows, _RUN)
                spans.append((known.get(first, stop - rows), stop))
            elif first in known:
                stop = known[first] + rows
                (changed if last and stop <= table.rows else spans).append((known[first], stop))
        learned = 0
        for start, stop in sorted(spans):
            if start > learned:
                raise _mixed(store, f"from row {start + 1:,} on, after others")
            learned = max(learned, stop)
        if starts := [start for start, stop in changed if stop > learned]:
            raise _mixed(store, f"from row {min(starts) + 1:,} on, but not the last ones")
        return min(learned, table.rows)

    def _found(self, table: Table, positions: Sequence[int]) -> dict[int, int]:
        """Give the first row of each marked run that the table has."""
        found, carried = dict[int, int](), np.zeros(0, np.uint64)
        lengths = np.minimum(self.marks[:, 0], _RUN)
        for start, block in table.chunks() if self.marks[:, 1:].any() else ():
            keys = np.r_[carried, row_keys(block, positions)]
            for run in np.unique(lengths[lengths <= len(keys)]).tolist():
                hashes = _runs(keys, run)
                for at in np.flatnonzero(np.isin(hashes, self.marks[lengths == run, 1:])).tolist():
                    found.setdefault(int(hashes[at]), start - len(carried) + at)
            carried = keys[1 - _RUN :]
        return found


def _runs(keys: HostArray, run: int) -> HostArray:
    """Hash each run of so many keys, to an odd number."""
    hashes = np.zeros(len(keys) - run + 1, np.uint64)
    for first in range(run):
        hashes = (hashes ^ hashes >> np.uint64(29)) * _MIX + keys[first:][: len(hashes)]
    return hashes | np.uint64(1)


def _mixed(store: str, where: str) -> InputError:
    return InputError(
        f"The data has rows that {store} has learned, {where}. Give --data only the new rows, or "
        "the learned ones as they were, with the new ones after them."
    )
