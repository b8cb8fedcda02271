"""Cut a history into periods with equally many rows, and measure time by its span."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pipeline.numerics import pooling
from pipeline.numerics.arrays import HostArray
from pipeline.terms.trend import levels
from pipeline.terms.trend.curves import TrendCurve

PERIODS_OF_LEVEL = 48


@dataclass(frozen=True)
class TimeScale:
    """A time scale has knots with equally many rows between them, and their span as its unit."""

    knots: HostArray
    span: float

    @classmethod
    def of(cls, times: HostArray, periods: int = PERIODS_OF_LEVEL) -> Self:
        knots = pooling.quantiles(times, np.linspace(0, 1, periods + 1))
        # A few rows with a date long ago must not stretch it.
        inner = (knots[-2] - knots[1]) * periods / (periods - 2)
        span = min(np.ptp(knots), 1.5 * inner or np.inf) or np.ptp(times) or 1.0
        return cls(np.unique(np.maximum(knots, knots[-1] - span)), float(span))

    def ages(self, times: HostArray) -> HostArray:
        return np.asarray((self.knots[-1] - times) / self.span)

    def curve(self, position: int, knots: HostArray) -> TrendCurve:
        """Make a curve with these knots, and more in the future."""
        future = self.knots[-1] + self.span * levels.FUTURE
        return TrendCurve(position, np.r_[knots, future], self.knots[-1])

    def periods(self, times: HostArray, count: int) -> HostArray:
        """Number each time's period, from 0. There are at most `count`, and none is empty."""
        every = -(-(len(self.knots) - 1) // count) or 1
        ends = self.knots[::-1][every::every][::-1]
        ends = ends[int(len(self.knots) > count) :]
        return np.asarray(np.unique(ends.searchsorted(times), return_inverse=True)[1])
