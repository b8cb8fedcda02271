"""Measure how a table's times are spaced, choose lags that suit them, and check listed ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.data.history.known import KnownValues, at
from pipeline.data.history.lags import Lag
from pipeline.data.table import thinned
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings.distances import DAY, Distance

_SAMPLED = 2**18
_USUAL = 0.99  # the share of gaps that are no outage
_MONTH = 30.44 * DAY
# Of the longest series, a listed lag may take this share, and a chosen one half as much.
_LONGEST = 2 / 3
_ONE_DAY, _ONE_WEEK = Distance(DAY, "seconds"), Distance(7 * DAY, "seconds")


@dataclass(frozen=True)
class Spacing:
    """A spacing describes the times of all series together, from a sample of them."""

    known: KnownValues
    step: Distance  # the usual one from a row to the next. It is in rows unless the times are dates
    row: float  # the median time from one target to the next
    gap: float  # the longest usual one
    length: float  # of the longest series

    @classmethod
    def of(cls, known: KnownValues, dated: bool) -> "Spacing":
        points = thinned(known.points[::-1], _SAMPLED)
        gaps = points.imag - known.latest(at(points.real, np.nextafter(points.imag, -np.inf)))[1]
        if np.isnan(gaps).all():
            raise InputError(
                "No series has a target at two times, so there is no history for lags. "
                "Check time and series, or leave out lags."
            )
        firsts = known.points[np.searchsorted(known.points, at(points.real, -np.inf))]
        row, length = np.nanquantile(gaps, 0.5, method="lower"), (points - firsts).imag.max()
        step = _step(float(row), gaps[~np.isnan(gaps)]) if dated else Distance(1, "rows")
        return cls(known, step, float(row), _longest_usual(gaps), float(length))

    @property
    def dated(self) -> bool:
        return self.step.unit != "rows"

    def reach(self, rows: int) -> float:
        """Give the longest usual time that so many rows take."""
        points = thinned(self.known.rows, _SAMPLED)
        return _longest_usual(points.imag - self.known.row_before(points, rows))

    def listed(self, given: Sequence[Distance], horizon: Distance | None) -> list[Lag]:
        """Check the user's lags, and put the nearest first."""
        for back in given:
            self.check(back, "lag")
            if horizon and not back.covers(horizon, self.row):
                raise InputError(
                    f"The lag {back} is shorter than the horizon {horizon}, so its value would not "
                    "be known in time. Leave it out, lower horizon, or set lags=auto."
                )
        return [Lag(back) for back in sorted(dict.fromkeys(given), key=self._seconds)]

    def chosen(self, horizon: Distance) -> list[Lag]:
        """Take the latest values, the same time in earlier cycles, and means of both."""
        step = Distance(1, "rows") if horizon.unit == "rows" else self.step
        first = self._first(step, horizon)
        nearest, cycles = step * first, list(self._cycles())
        others = [Lag(step * (first + more)) for more in (1, 2)]
        for cycle, count in cycles:
            back = self._first(cycle, horizon)
            others += [Lag(cycle * back), Lag(cycle * (back + 1))]
            others.append(Lag(cycle * back, cycle=cycle, cycles=count))
            if cycle.unit == nearest.unit:  # beside the nearest, it shows how the level has moved
                others.append(Lag(Distance(nearest.count + cycle.count, cycle.unit)))
        windows = [cycle for cycle, _ in cycles]
        windows += [step * count for count in (4, 16)[: 2 - len(windows)]]
        others += [Lag(nearest, window) for window in windows]
        short = (lag for lag in others if self._depth(lag) <= _LONGEST / 2 * self.length)
        return list(dict.fromkeys([Lag(nearest), *short]))

    def check(self, distance: Distance, what: str) -> None:
        """Refuse a distance that the times cannot measure, or that leaves few rows a value."""
        if distance.unit != "rows" and not self.dated:
            raise InputError(
                f"The {what} {distance} is a duration, but the times are plain numbers. "
                "Give a count of rows, or add --read dates=NAME."
            )
        if self._seconds(distance) > _LONGEST * self.length:
            raise InputError(
                f"The history is too short for the {what} {distance}: the longest series spans "
                f"about {round(self.length / self.row) + 1:,} rows, and a {what} may take two "
                "thirds of it. Shorten it, or add earlier rows."
            )

    def _cycles(self) -> Iterator[tuple[Distance, int]]:
        """Yield each cycle that is longer than a step, and how many of it to average."""
        if not self.dated:
            return
        if self.row < 0.75 * DAY:
            yield _ONE_DAY, 7
        if self.row < 5 * DAY:
            yield _ONE_WEEK, 4
        if 0.75 * DAY <= self.row < 270 * DAY:  # 52 weeks keep the day of the week
            yield Distance(12, "months") if self.step.unit == "months" else _ONE_WEEK * 52, 3

    def _first(self, step: Distance, horizon: Distance) -> int:
        """Count the steps that it takes to cover the horizon."""
        count = max(1, math.floor(self._seconds(horizon) / step.extent(self.row)[1]))
        while not (step * count).covers(horizon, self.row):
            count += 1
        return count

    def _depth(self, lag: Lag) -> float:
        further = lag.window or (lag.cycle and lag.cycle * (lag.cycles - 1))
        return self._seconds(lag.back) + (self._seconds(further) if further else 0)

    def _seconds(self, distance: Distance) -> float:
        return distance.extent(self.row)[0]


def _step(median: float, gaps: HostArray) -> Distance:
    """Name the usual gap between dates. Months differ from 30 days or 13 weeks by being uneven."""
    months = round(median / _MONTH)
    if months and abs(median - months * _MONTH) < 2.5 * DAY and np.mean(gaps == median) < 0.9:
        return Distance(months, "months")
    return Distance(max(1e-6, round(median, 0 if median > 10 else 6)), "seconds")


def _longest_usual(gaps: HostArray) -> float:
    gaps = gaps[~np.isnan(gaps)]
    return float(np.quantile(gaps, _USUAL, method="higher")) if len(gaps) else 0.0
