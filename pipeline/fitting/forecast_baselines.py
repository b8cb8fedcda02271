"""Score the plainest forecasts on a fit's test rows. They know only the training rows."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.features import PERIODS
from pipeline.data.splitting.lottery import row_keys
from pipeline.data.splitting.timeline import Timeline
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.system.passes import Passes

_RECENT_SHARE = 0.1
# The longest comes first. A year is 52 weeks, so that a Monday is compared with a Monday.
_CYCLES = {"year": 52 * PERIODS["week"], "week": PERIODS["week"], "day": PERIODS["day"]}
# A key's low bits are a slot of the cycle, and its others tell the series.
_SLOT_BITS = 16
_SLOTS = 2**_SLOT_BITS
_MOST_KEYS = 2**20


@dataclass(frozen=True)
class BaselineErrors:
    """These are the baselines' RMSE by their metrics' names, and the cycle that one repeats."""

    figures: dict[str, float]
    cycle: str | None


@dataclass(frozen=True)
class _Window:
    """The training rows after `start` are averaged by series, and by phase in any `period`."""

    start: float
    period: float | None = None

    def keys(self, raw: Blocks, rows: HostArray) -> HostArray:
        series = raw.problem.series
        hashed = row_keys(rows, series) if series else np.zeros(len(rows), np.uint64)
        mixed = (hashed ^ hashed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        keys: HostArray = (mixed >> np.uint64(_SLOT_BITS + 2)).astype(np.int64) * _SLOTS
        if not self.period:
            return keys
        phases = np.nan_to_num(self.start - rows[:, raw.problem.time]) % self.period / self.period
        return np.asarray(keys + np.minimum(phases * _SLOTS, _SLOTS - 1).astype(np.int64))


@dataclass(frozen=True)
class _SlotSums:
    """For each rising key, these are the sums of the weights and of the weighted targets."""

    keys: HostArray
    sums: HostArray  # keys × (1 + outputs)
    width: int = 1  # of a slot. Slots are joined in pairs for as long as the keys are too many

    def __add__(self, other: "_SlotSums") -> "_SlotSums":
        keys, sums = np.r_[self.keys, other.keys], np.r_[self.sums, other.sums]
        return _SlotSums(keys, sums, max(self.width, other.width)).merged()

    def merged(self) -> "_SlotSums":
        keys, places = np.unique(self.keys // self.width * self.width, return_inverse=True)
        if len(keys) > _MOST_KEYS and self.width < _SLOTS:
            return replace(self, width=2 * self.width).merged()
        sums = np.column_stack([np.bincount(places, own, len(keys)) for own in self.sums.T])
        return _SlotSums(keys, sums, self.width)

    def means_near(self, keys: HostArray) -> HostArray:
        """Give the mean of each key's nearest slot round the cycle, or of all for a new series."""
        keys, series = keys // self.width * self.width, keys // _SLOTS * _SLOTS
        after, first, stop = self.keys.searchsorted([keys, series, series + _SLOTS])
        tried = np.stack([after, after - 1, first, stop - 1])
        tried = np.clip(np.clip(tried, first, stop - 1), 0, len(self.keys) - 1)
        apart = (self.keys[tried] - keys) % _SLOTS
        nearest = tried[np.minimum(apart, _SLOTS - apart).argmin(axis=0), np.arange(len(keys))]
        sums = np.where((first < stop)[:, None], self.sums[nearest], self.sums.sum(axis=0))
        return np.asarray(sums[:, 1:] / sums[:, :1])


def scored(passes: Passes, raw: Blocks) -> BaselineErrors | None:
    """Score the recent mean, and the same time one cycle ago, if a regression has a time."""
    if raw.problem.classes or not (raw.split.test_rows and (timeline := raw.split.timeline)):
        return None
    cut = timeline.cut(1 - _RECENT_SHARE)
    windows = {"recent_mean_rmse": _Window(cut if np.isfinite(cut) else -np.inf)}
    if cycle := _cycle(raw, timeline):
        windows["last_cycle_rmse"] = _Window(timeline.times[-1] - _CYCLES[cycle], _CYCLES[cycle])
    listed, training, tests = [*windows.values()], raw.holding(test=False), raw.holding(test=True)
    sums = passes.reduce("test", training, _summed, _added, raw, listed)
    weight, *errors = passes.reduce(
        "test", tests, _errors, operator.add, raw, listed, sums
    ).result()
    figures = {
        name: float(np.sqrt(own / weight)) for name, own in zip(windows, errors, strict=True)
    }
    return BaselineErrors(figures, cycle)


def _cycle(raw: Blocks, timeline: Timeline) -> str | None:
    """Find the longest cycle that the training rows hold whole, and with more than one time."""
    if raw.columns[timeline.column].kind != "date":
        return None
    first, last = timeline.times[[0, -1]]
    step = last - timeline.before(last)
    return next((n for n, period in _CYCLES.items() if step < period <= last - first + step), None)


def _summed(raw: Blocks, windows: list[_Window], block: range) -> list[_SlotSums]:
    rows, found = to_host(raw.table_rows(block, test=False)), []
    for window in windows:
        own = rows[(rows[:, raw.problem.time] > window.start) & (raw.problem.weights(rows) > 0)]
        weighted = raw.problem.weights(own)[:, None] * np.c_[np.ones(len(own)), raw.targets(own)]
        found.append(_SlotSums(window.keys(raw, own), weighted).merged())
    return found


def _added(some: list[_SlotSums], others: list[_SlotSums]) -> list[_SlotSums]:
    return list(map(operator.add, some, others))


def _errors(raw: Blocks, windows: list[_Window], sums: list[_SlotSums], block: range) -> HostArray:
    """Sum a block's test rows' weights, and then each baseline's weighted squared errors."""
    rows = to_host(raw.table_rows(block, test=True))
    y, weights = raw.targets(rows), raw.problem.weights(rows)
    errors = [
        weights @ ((y - own.means_near(window.keys(raw, rows))) ** 2).mean(axis=1)
        if len(own.keys)
        else np.nan
        for window, own in zip(windows, sums, strict=True)
    ]
    return np.array([weights.sum(), *errors])
