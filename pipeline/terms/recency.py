"""Weigh a fit's rows by their age, so that its terms follow what has changed."""

from dataclasses import dataclass, replace
from typing import Self

from pipeline.numerics.arrays import Array, HostArray, namespace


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
