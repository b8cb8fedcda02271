"""Weigh a fit's rows by their age, so that its terms follow what has changed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.numerics import pooling
from pipeline.numerics.arrays import Array, HostArray, namespace

_STRAY = 4  # a row that lies so many times as far ahead as the usual one has a wrong time


@dataclass(frozen=True)
class Recency:
    """A row's weight halves `fading` times in the `span` of time before `end`, and no further."""

    position: int  # of the time
    end: float
    span: float
    fading: float
    latest: float = 1.0  # the weight of a row at the end, or after it

    def averaging_one(self, rows: HostArray) -> Self:
        """Scale the weights so that a penalty keeps its meaning."""
        return replace(self, latest=self.latest / float(self(rows).mean()))

    def __call__(self, rows: Array) -> Array:
        xp, times = namespace(rows), rows[:, self.position]
        ages = xp.where(xp.isnan(times), 0, (self.end - times) / self.span)
        return self.latest * 0.5 ** (self.fading * xp.clip(ages, 0, 1))


def reached(times: HostArray, before: float) -> float:
    """Give about the last of further times, or `before` if that is later. Strays do not count."""
    if not len(times := times[np.isfinite(times)]):
        return before
    middle, last = pooling.quantiles(times, np.array([0.5, 1])).tolist()
    later = times[times > before]
    middle = float(np.median(later)) if len(later) >= pooling.SEVERAL else middle
    return max(min(float(last), before + _STRAY * (middle - before)), before)
