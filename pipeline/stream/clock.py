"""Follow the times of a stream's rows: when their labels are due, and the dates of its curves."""

from dataclasses import dataclass, field

import numpy as np

from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True)
class Clock:
    """A clock keeps the times of a few rows. Times never fall, and a date's is in seconds."""

    # Where the delay is a duration, those of the rows whose labels have yet to arrive.
    waiting: HostArray = field(default_factory=lambda: np.zeros(0))
    # The rising numbers of the rows that are to be dated, which end with the newest.
    rows: HostArray = field(default_factory=lambda: np.zeros(0, np.int64))
    times: HostArray = field(default_factory=lambda: np.zeros(0))

    @property
    def latest(self) -> float:
        return float(self.times[-1]) if len(self.times) else np.nan

    def due(self, times: HostArray, seconds: float) -> HostArray:
        """Count the labels that have arrived before each of the next rows, waiting ones first."""
        counts = _arrived(np.append(self.waiting, times), times, seconds)
        return np.minimum(counts, len(self.waiting) + np.arange(len(times)))  # never its own

    def due_if_next(self, times: HostArray, seconds: float) -> HostArray:
        """Count the waiting labels that would have arrived, if each of these rows came next."""
        return np.where(np.isnan(times), 0, _arrived(self.waiting, times, seconds))

    def including(self, times: HostArray, due: HostArray | None, dated: HostArray) -> "Clock":
        """Go past a batch of rows. `dated` has the rows to keep, and ends with the batch's last.

        A row without a time gets that of the row before.
        """
        times = np.fmax.accumulate(np.append(self.latest, times))[1:]
        first = dated[-1] + 1 - len(times)
        kept, new = np.isin(self.rows, dated), dated[dated >= first]
        waiting = self.waiting if due is None else np.append(self.waiting, times)[due[-1] :]
        rows = np.append(self.rows[kept], new)
        return Clock(waiting, rows, np.append(self.times[kept], times[new - first]))

    def at(self, rows: HostArray) -> HostArray:
        """Give the times of dated rows, and NaN for those of a run that had no times."""
        known = dict(zip(self.rows.tolist(), self.times.tolist(), strict=True))
        return np.array([known.get(row, np.nan) for row in rows.tolist()])


def _arrived(asked: HostArray, now: HostArray, seconds: float) -> HostArray:
    """Compare in whole microseconds, so that rounding decides no tie."""
    return np.searchsorted(np.rint(asked * 1e6) + round(seconds * 1e6), np.rint(now * 1e6), "right")
