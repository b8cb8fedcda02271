"""Measure the score to expect from a learner that gets no more labels, as a served one does.

At a few rows late in a run, the learner answers a sample of the stretch that follows, all at once.
The replay then goes on as if it had not been asked.
"""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.data.table import Table, cut
from pipeline.numerics.arrays import HostArray

# The stretches are the last so many tenths of a run. One alone would depend on its last labels.
_TENTHS = 3
# A stretch's sample has about so many rows at most, from at most so many reads.
_SAMPLED, _READS = 4096, 8


@dataclass(frozen=True)
class ServingScore:
    """These are sums over the rows that a learner answered without the labels before them."""

    rows: int = 0
    loss: float = 0.0  # the wrong classes, or the squared errors

    def including(self, y: HostArray, predictions: HostArray, classify: bool) -> "ServingScore":
        errors = (predictions - y)[~np.isnan(predictions + y)]
        loss = np.count_nonzero(errors) if classify else (errors**2).sum()
        return ServingScore(self.rows + len(errors), self.loss + float(loss))

    def figures(self, classify: bool) -> dict[str, float]:
        if not self.rows:
            return {}
        mean = self.loss / self.rows
        score = {"frozen_accuracy": 1 - mean} if classify else {"frozen_rmse": math.sqrt(mean)}
        return score | {"frozen_rows": self.rows}


def stretches(rows: range) -> dict[int, range]:
    """Choose the stretches among a run's rows, by the row before which the learner is asked."""
    size = len(rows) // 10
    starts = [rows.stop - size * tenths for tenths in range(_TENTHS, 0, -1)] if size else []
    return {start: range(start, start + size) for start in starts}


def sample(table: Table, stretch: range) -> HostArray:
    """Read rows (rows, columns) that are spread over a stretch."""
    spans = cut(stretch, table.chunk_rows)
    spans = spans[:: math.ceil(len(spans) / _READS)]
    every = math.ceil(sum(map(len, spans)) / _SAMPLED)
    while math.gcd(every, 210) > 1:  # or it might keep step with the hours or the weekdays
        every += 1
    return np.concatenate([table.read(span)[::every].copy() for span in spans])
