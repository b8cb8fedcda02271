"""Place a table's rows in time, whatever their order in the file, from a bounded sample."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.data.column import Column
from pipeline.data.parsing import dates
from pipeline.data.table import Sieve, Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.extremes import spelled

# The times that decide a split, and those of them that travel on to the workers.
_SAMPLED, _KEPT = 2**22, 2**12


@dataclass(frozen=True, eq=False)
class Timeline:
    """A timeline holds a rising sample of some rows' times. Rows of one time are never parted."""

    column: int
    times: HostArray  # with the first and the last of all
    rows: int  # that they stand for

    @classmethod
    def of(cls, table: Table, column: int, usable: Sieve) -> "Timeline":
        """Read the times of the usable rows: all, or in a long table evenly spaced ones."""
        every, parts, ends, rows = -(-table.rows // _SAMPLED), [], np.zeros(0), 0
        for start, block in table.chunks():
            if len(times := block[usable(block, start), column]):
                parts.append(times[-rows % every :: every].copy())
                both = np.r_[ends, times]
                ends, rows = np.array([both.min(), both.max()]), rows + len(times)
        sample = np.sort(np.concatenate(parts)) if parts else ends
        return cls(column, np.r_[ends[:1], sample[1:-1], ends[1:]], rows)

    def cut(self, share: float) -> float:
        """Find the time up to which lies about this share of the rows, but never all of them.

        It is infinite if the rows all have one time.
        """
        ends = np.flatnonzero(np.diff(self.times))
        if not len(ends):
            return math.inf
        return float(self.times[ends[abs(ends + 1 - share * len(self.times)).argmin()]])

    def before(self, time: float) -> float:
        """Find the latest time that is earlier than this one, or else the first of all."""
        return float(self.times[max(int(self.times.searchsorted(time)) - 1, 0)])

    def share_after(self, time: float) -> float:
        return float(np.mean(self.times > time))

    def until(self, time: float) -> "Timeline":
        """Give a small timeline of the rows that are no later than this."""
        times = self.times[self.times <= time]
        places = np.linspace(0, len(times) - 1, min(len(times), _KEPT)).round().astype(int)
        rows = self.rows * len(times) // max(len(self.times), 1)
        return Timeline(self.column, times[places], rows)


def moment(column: Column, given: object) -> float:
    """Read `test_after` in the units of the time column."""
    if column.kind == "date":
        found = [dates.parse([str(given)], form)[0] for form in (dates.ISO, column.pattern) if form]
    else:
        found = [given] if isinstance(given, int | float) else []
    if (time := next(filter(math.isfinite, found), None)) is None:
        what = "a date, such as 2025-06-30" if column.kind == "date" else "a number"
        raise InputError(f"test_after cannot be {given!r}. Like {column.name!r}, make it {what}.")
    return float(time)


def written(column: Column, time: float) -> str:
    """Write a time as `test_after` takes it."""
    if column.kind != "date":
        return spelled(time)
    text = str(np.datetime64(round(time * 1e6), "us"))
    return text.removesuffix(".000000").removesuffix("T00:00:00")
