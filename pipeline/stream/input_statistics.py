"""Track the range and moments of each input's sound values, and count its wild ones."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.row_loops import inlined, loop
from pipeline.stream.wild_values import SENSELESS, WILD, bounded, is_beyond, sound_span

# Until a column has so many different values, each new one has them all judged again.
_EARLY = 32
# Wild values are the column's new way once they are so many of about the last `_MEMORY` changes.
_PERSISTENT, _MEMORY = 12, 64
# What is kept of a column. Its sound values' range, count, mean and squares about the mean; its
# last value; its faded count of wild ones; its different values, up to _EARLY; and how many wild
# ones there were, with the row and the value of the first.
LOW, HIGH, COUNT, MEAN, SQUARES, _LAST, _LATELY, _KINDS = range(8)
WILD_COUNT, WILD_ROW, WILD_VALUE = range(8, 11)


@dataclass
class InputStatistics:
    """These are running statistics of each input, from which wild values are left out.

    They follow a level shift or a heavy tail, and forget a wild value even in the first row.
    """

    columns: HostArray  # inputs × the figures above
    early: HostArray  # inputs × (value, count, first row) × _EARLY, in rising order of value

    @classmethod
    def start(cls, inputs: int) -> "InputStatistics":
        return cls(np.zeros((inputs, WILD_VALUE + 1)), np.zeros((inputs, 3, _EARLY)))

    @classmethod
    def of_moments(cls, count: HostArray, mean: HostArray, squares: HostArray) -> "InputStatistics":
        """Make the statistics of rows of which only these moments, each (inputs,), are known.

        No value can have been further from the mean than √squares.
        """
        extent, reach, mean = cls.start(len(count)), np.sqrt(squares), np.where(count, mean, 0)
        figures = mean - reach, mean + reach, count, mean, squares
        extent.columns[:, : SQUARES + 1] = np.transpose(figures)
        extent.columns[:, _KINDS] = np.where(squares > 0, _EARLY, count > 0)
        extent.early[:, 0, 0], extent.early[:, 1, 0] = mean, count
        return extent

    def __add__(self, more: "InputStatistics") -> "InputStatistics":
        return InputStatistics(
            np.vstack([self.columns, more.columns]), np.vstack([self.early, more.early])
        )

    def advance(self, x: HostArray, first_row: int) -> HostArray:
        """Standardise each row of x (rows, inputs) by the sound values up to and including it.

        A gap, or a senseless value, gives NaN.
        """
        return _standardise(np.ascontiguousarray(x), first_row, self.columns, self.early)


@loop
def _standardise(x: HostArray, first_row: int, columns: HostArray, early: HostArray) -> HostArray:
    z = np.full(x.shape, np.nan)
    for j in range(x.shape[1]):
        column, known = columns[j], early[j]
        for i in range(len(x)):
            value = x[i, j]
            if np.isnan(value):
                continue
            if column[_KINDS] < _EARLY:
                _take_early(column, known, value, first_row + i)
            else:
                _take(column, value, first_row + i)
            is_senseless = is_beyond(value, column[LOW], column[HIGH], SENSELESS)
            if is_senseless and column[_LATELY] < _PERSISTENT:
                continue
            deviation = np.sqrt(column[SQUARES] / column[COUNT])
            z[i, j] = (value - column[MEAN]) / deviation if deviation > 0 else 0.0
    return z


@inlined
def _fold(column: HostArray, value: float, times: float) -> None:
    """Take Welford's step."""
    if not column[COUNT]:
        column[LOW] = column[HIGH] = value
    gap = value - column[MEAN]
    column[COUNT] += times
    column[MEAN] += gap * times / column[COUNT]
    column[SQUARES] += gap * times * (value - column[MEAN])
    column[LOW], column[HIGH] = min(column[LOW], value), max(column[HIGH], value)


@inlined
def _record(column: HostArray, value: float, times: float, row: float) -> None:
    if not column[WILD_COUNT] or row < column[WILD_ROW]:
        column[WILD_ROW], column[WILD_VALUE] = row, value
    column[WILD_COUNT] += times


@inlined
def _take(column: HostArray, value: float, row: int) -> None:
    # Repeats do not count, so that the zeros of a sparse column do not outvote its amounts.
    if value != column[_LAST] and column[_LATELY] > 1e-3:
        column[_LATELY] *= 1 - 1 / _MEMORY
    column[_LAST] = value
    if not is_beyond(value, column[LOW], column[HIGH], WILD):
        _fold(column, value, 1.0)
        return
    column[_LATELY] += 1
    if column[_LATELY] < _PERSISTENT:
        _record(column, value, 1.0, row)
    else:  # a step at a time, in case this one is wilder than the rest
        _fold(column, bounded(value, column[LOW], column[HIGH], SENSELESS), 1.0)


@inlined
def _take_early(column: HostArray, early: HostArray, value: float, row: int) -> None:
    kinds, place = int(column[_KINDS]), 0
    while place < kinds and early[0, place] < value:
        place += 1
    if place < kinds and early[0, place] == value:
        early[1, place] += 1
        if column[LOW] <= value <= column[HIGH]:
            _fold(column, value, 1.0)
            return
    else:
        for part in range(3):
            for later in range(kinds, place, -1):
                early[part, later] = early[part, later - 1]
        early[0, place], early[1, place], early[2, place] = value, 1, row
        column[_KINDS] += 1
    _judge(column, early, value)
    if column[_KINDS] == _EARLY:  # they are needed no more, and would give the first rows away
        early[:] = 0


@loop
def _judge(column: HostArray, early: HostArray, newest: float) -> None:
    """Work out a column's figures afresh, from those of its early values that now seem sound."""
    kinds = int(column[_KINDS])
    first, last = sound_span(early[0, :kinds], WILD)
    rows, sound = early[1, :kinds].sum(), early[1, first : last + 1].sum()
    if rows - sound >= _PERSISTENT * max(1, rows / _MEMORY):
        first, last, sound = 0, kinds - 1, rows
    column[WILD_COUNT] = 0
    if sound == rows == column[COUNT] + 1:
        _fold(column, newest, 1.0)
        return
    column[COUNT] = column[MEAN] = column[SQUARES] = 0
    for k in range(kinds):
        if first <= k <= last:
            _fold(column, early[0, k], early[1, k])
        else:
            _record(column, early[0, k], early[1, k], early[2, k])
