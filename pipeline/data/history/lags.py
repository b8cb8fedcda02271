"""Make each row's lags from the targets that were known a horizon before it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from pipeline.data.column import Form
from pipeline.data.history.known import KnownValues, at
from pipeline.data.splitting.lottery import row_keys
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.extremes import outside
from pipeline.settings.distances import DAY, Distance

ROLE = "lag"  # of the columns that are made here
# Half a microsecond, by which a subtraction may miss the time that it means.
_ROUNDING = 5e-7
_SLACK = 1e-3
# A row has a history if its nearest lag is known, and at least this share of all.
_NEEDED = 0.75


@dataclass(frozen=True)
class SourceColumns:
    """These are the positions of the columns that lags come from."""

    time: int
    series: tuple[int, ...]
    targets: tuple[int, ...]
    bounds: tuple[tuple[float, float], ...]  # beyond which each target is wild

    def points(self, block: HostArray) -> HostArray:
        """Place each row of a block in its series and in time."""
        if not self.series:
            return at(np.zeros(len(block)), block[:, self.time])
        # With a second column the keys are mixed, so that their leading 53 bits tell series apart.
        keys = row_keys(block, [*self.series, self.series[0]]) >> np.uint64(11)
        return at(keys.astype(float), block[:, self.time])

    def values(self, block: HostArray) -> HostArray:
        """Give a block's targets, with gaps for the wild ones."""
        y, (low, high) = block[:, self.targets], np.transpose(self.bounds)
        return np.where(outside(y, (low, high)), np.nan, y)


@dataclass(frozen=True)
class Lag:
    """A lag is the target some way back, or a mean of several values that end there."""

    back: Distance
    window: Distance | None = None  # the mean is of all values within this
    cycle: Distance | None = None  # or of `cycles` values that lie this far apart
    cycles: int = 1

    def __str__(self) -> str:
        if self.cycle:
            return f"{self.back} ago, mean of {self.cycles} every {self.cycle}"
        return f"{self.back} ago" + (f", mean of {self.window}" if self.window else "")


@dataclass(frozen=True)
class Lags:
    """These are a fit's lags, nearest first, with all that is needed to make them for any row."""

    source: SourceColumns
    first: int  # the position of the first column that they add
    each: tuple[Lag, ...]
    horizon: Distance
    gap: float  # a value stands in for the missing ones that follow it by less than this time
    reach: Mapping[int, float]  # the longest time that so many rows may take, for each count used

    def __str__(self) -> str:
        return f"{len(self.each)} lag{'s' * (len(self.each) > 1)} for {self.horizon} ahead"

    @property
    def inputs(self) -> range:
        """The positions of the lags. The column after them is 1 if a row has a history."""
        return range(self.first, self.first + len(self.each) * len(self.source.targets))

    def forms(self, names: Sequence[str]) -> list[Form]:
        """Describe the new columns of a table whose own have these names."""
        targets = [names[target] for target in self.source.targets]
        made = [Form(f"{name} {lag}", role=ROLE) for lag in self.each for name in targets]
        return [*made, Form(f"{targets[0]} has a history", "ignored", role=ROLE)]

    def of(self, known: KnownValues, points: HostArray) -> HostArray:
        """Give the columns that `forms` describes, for the rows at these points."""
        points, places = np.unique(points, return_inverse=True, equal_nan=False)  # sorted once
        before = cache(partial(self._before, known, points))
        last, columns = before(self.horizon), []  # no lookup goes beyond it
        for lag in self.each:
            if lag.window:
                end = np.minimum(before(lag.back), last)
                columns.append(self._mean(known, points, end, lag.window))
                continue
            wanted = [before(lag.back)]
            while lag.cycle and len(wanted) < lag.cycles:
                wanted.append(self._before(known, at(points.real, wanted[-1]), lag.cycle))
            values = np.array([self._value(known, points, times, last) for times in wanted])
            with np.errstate(invalid="ignore"):
                columns.append(np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0))
        found = np.isfinite([column[:, 0] for column in columns])
        enough = found[0] & (found.mean(axis=0) >= _NEEDED)
        return np.column_stack([*columns, np.where(enough, 1.0, np.nan)])[places]

    def tail(self, known: KnownValues) -> tuple[HostArray, HostArray]:
        """Pick the points and values that rows after each series' last target can need."""
        depth = self.gap + max(
            max(self._longest(lag.back), self._longest(self.horizon))
            + self._longest(lag.window)
            + (lag.cycles - 1) * self._longest(lag.cycle)
            for lag in self.each
        )
        points, values = [], []
        for rows in known.chunks():
            _, last = known.latest(at(rows.real, np.inf))
            points.append(rows := rows[rows.imag >= last - depth])
            places, times = known.latest(rows)
            values.append(np.where((times == rows.imag)[:, None], known.values[places], np.nan))
        return np.concatenate(points), np.concatenate(values)

    def _longest(self, distance: Distance | None) -> float:
        if distance and distance.unit == "rows":
            return (1 + _SLACK) * self.reach[int(distance.count)]
        # From one month's end to another's may be three days more than from the same day.
        return distance.extent(0)[1] + 3 * DAY * (distance.unit == "months") if distance else 0

    def _before(self, known: KnownValues, points: HostArray, distance: Distance) -> HostArray:
        """Give the time that lies so far before each point, or NaN if its rows do not tell."""
        if distance.unit == "seconds":
            return np.asarray(points.imag - distance.count + _ROUNDING)
        if distance.unit == "months":
            return months_before(points.imag, int(distance.count)) + _ROUNDING
        times = known.row_before(points, int(distance.count))
        return np.where(points.imag - times <= self._longest(distance), times, np.nan)

    def _value(
        self, known: KnownValues, points: HostArray, wanted: HostArray, last: HostArray
    ) -> HostArray:
        places, times = known.latest(sought := at(points.real, np.minimum(wanted, last)))
        values = np.full((len(points), len(self.source.targets)), np.nan)
        fresh = wanted - times < (1 - _SLACK) * self.gap
        # A value stands in for rows that do not exist, but not for those that await a target.
        fresh &= times == known.latest_row(sought)
        values[fresh] = known.values[places[fresh]]
        return values

    def _mean(
        self, known: KnownValues, points: HostArray, end: HostArray, window: Distance
    ) -> HostArray:
        begin = self._before(known, at(points.real, end), window)
        start, stop = (known.latest(at(points.real, times))[0] + 1 for times in (begin, end))
        stop = np.where(np.isnan(begin), start, stop)
        with np.errstate(invalid="ignore"):
            return np.asarray(known.sums(start, stop) / (stop - start)[:, None])


def months_before(times: HostArray, count: int) -> HostArray:
    """Go back so many months to the same day and hour. A month's last day leads to another's."""
    days = np.floor(np.nan_to_num(times) / DAY).astype(int).astype("M8[D]")
    month, day = days.astype("M8[M]"), np.timedelta64(1, "D")
    first, after = ((month + np.timedelta64(k - count, "M")).astype("M8[D]") for k in (0, 1))
    same = np.minimum(first + (days - month.astype("M8[D]")), after - day)
    then = np.where((days + day).astype("M8[M]") > month, after - day, same)
    return np.asarray(times - DAY * (days - then).astype(float))
