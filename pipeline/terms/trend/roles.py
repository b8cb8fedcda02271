"""Decide what the trend reads, and which features could only tell a term the date."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.column import FEWEST_NAMED, Column
from pipeline.data.features import PERIODS
from pipeline.numerics.arrays import HostArray
from pipeline.terms.trend.time_scale import TimeScale

# A number is a clock if it travels no more than so many times its range, from first row to last.
_TRAVEL = 1.5
# So is a date that has this correlation with the time.
_FOLLOWING = 0.9
_MOST_UNNAMED_SERIES = 6


@dataclass(frozen=True)
class Roles:
    """These are the positions of the columns that the trend reads, by what it takes them for."""

    time: int
    cycles: Sequence[str]
    numbers: Sequence[int]
    categories: Mapping[int, HostArray]  # the codes of each column's, the commonest first
    series: Sequence[int]  # those columns whose categories may have levels of their own
    hides_seasons: bool = False  # whether the time is a date, and the history under a year
    clocks: Sequence[int] = ()  # the columns that only run on with the time, which is one of them
    monotone: Sequence[int] = ()

    @classmethod
    def of(cls, raw: Blocks, rows: HostArray, monotone: Sequence[int]) -> Self:
        """Judge by rows in the order of their time. `monotone` columns are left to the grids."""
        problem, columns, time = raw.problem, raw.columns, raw.problem.time
        assert time is not None
        inputs, times = list(dict.fromkeys(raw.features.column.tolist())), rows[:, time]
        named = [p for p in problem.series if p not in (problem.groups, *monotone)]
        texts = [p for p in inputs if columns[p].text and p not in named]
        numbers = [p for p in inputs if p not in (*named, *texts, *monotone)]
        clocks = [p for p in numbers if p == time or _is_clock(columns[p], rows[:, p], times)]
        found = {p: _commonest(columns[p], rows[:, p]) for p in (*named, *texts)}
        categories = {p: codes for p, codes in found.items() if len(codes) > 1}
        unnamed = sorted(set(texts) & set(categories), key=lambda p: (-len(categories[p]), p))
        series = [p for p in named if p in categories] + unnamed[:_MOST_UNNAMED_SERIES]
        dated, numbers = columns[time].kind == "date", [p for p in numbers if p not in clocks]
        cycles = _held_cycles(times) if dated else []
        short = dated and TimeScale.of(times).span <= PERIODS["year"]
        return cls(time, cycles, numbers, categories, series, short, clocks, monotone)

    def barred(self, raw: Blocks) -> HostArray:
        """Mark the clocks' values, and their waves of cycles that the history does not hold.

        Later rows have values of these that no earlier row had, so nothing learned of them holds.
        """
        cycles = [part.split()[0] for part in raw.features.parts]
        unheld = np.isin(cycles, [name for name in PERIODS if name not in self.cycles])
        is_clock = np.isin(raw.features.column, self.clocks)
        return np.asarray(is_clock & (unheld | (raw.features.parts == "value")))


def _held_cycles(times: HostArray) -> list[str]:
    """Name the cycles that the history holds more than once, and that are longer than its steps."""
    step = np.median(np.diff(distinct)) if len(distinct := np.unique(times)) > 1 else np.inf
    span = TimeScale.of(times).span
    return [n for n, period in PERIODS.items() if step / 0.75 < period < span]


def _is_clock(column: Column, values: HostArray, times: HostArray) -> bool:
    values, times = values[present := np.isfinite(values)], times[present]
    if len(np.unique(values)) < 3 or not np.ptp(times):
        return False
    if column.kind == "date":
        return bool(np.corrcoef(values, times)[0, 1] > _FOLLOWING)
    return bool(abs(np.diff(values)).sum() <= _TRAVEL * np.ptp(values))


def _commonest(column: Column, values: HostArray) -> HostArray:
    """List the categories that a model may name."""
    codes, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    kept = counts >= FEWEST_NAMED
    if column.text:
        kept = np.isin(codes, [column.code(name) for name in column.named()])
    return np.asarray(codes[kept][np.argsort(-counts[kept], kind="stable")])
