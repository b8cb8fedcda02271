"""Test on a sample of rows whether something goes with a table's columns, beyond chance.

The tests use ranks, so they hold whatever the columns' distributions, and with wild values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from pipeline.data.column import FEW, Column
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator

MOST_ROWS = 20_000
_MOST_COLUMNS = 128
# Of finding a dependence where there is none.
_CHANCE = 1e-4


@dataclass(frozen=True)
class ColumnSignals:
    """Signals are some columns as numbers, and what a linear fit on the others leaves of them."""

    values: HostArray  # rows × signals

    @classmethod
    def of(
        cls,
        columns: Sequence[Column],
        rows: HostArray,
        tested: Sequence[int],
        others: Sequence[int],
    ) -> "ColumnSignals":
        """Make the signals of the `tested` columns, with the `others` accounted for."""

        def joined(positions: Sequence[int]) -> HostArray:
            parts = [_features(columns[p], rows[:, p]) for p in positions[:_MOST_COLUMNS]]
            return np.hstack([rows[:, :0], *parts])[:, :_MOST_COLUMNS]

        own = joined(tested)
        x, count = np.hstack([own, joined([p for p in others if p not in tested])]), own.shape[1]
        precision = np.linalg.inv(x.T @ x + 1e-6 * len(x) * np.eye(x.shape[1]))
        both = np.hstack([own, x @ precision[:, :count]])
        return cls(np.hstack([both, abs(both)]))

    def tell_apart(self, some: HostArray, others: HostArray) -> bool:
        """Tell whether two sets of rows, given as masks, differ in any signal."""
        return bool(some.any() and others.any()) and _correlated(
            _scores(self.values[some | others]), some[some | others][:, None]
        )

    def have_a_course(self) -> bool:
        """Tell whether any signal has a trend over the rows, or is like it was a row before."""
        scores = _scores(self.values)
        trend = np.arange(len(scores))[:, None]
        return _correlated(scores, trend) or _correlated(scores[1:], scores[:-1])


def _features(column: Column, values: HostArray) -> HostArray:
    """Give standardised features (rows, features): a number, and 0/1 for each of a few values."""
    found, counts = np.unique(values, return_counts=True)
    listed = column.text or len(found) <= FEW
    x = values[:, None] == found[np.argsort(-counts)[: FEW * listed]]
    if not column.text and np.isfinite(found).any():
        low, middle, high = np.nanquantile(values, [0.001, 0.5, 0.999], method="nearest")
        x = np.column_stack([x[:, 1:], np.nan_to_num(values.clip(low, high), nan=middle)])
    x = x[:, x.std(axis=0) > 0]
    return np.asarray((x - x.mean(axis=0)) / x.std(axis=0))


def _scores(values: HostArray) -> HostArray:
    """Replace each column by the normal quantiles of its ranks. Ties are broken at random."""
    rows = len(values)
    shuffled = generator(0, "ties").permutation(rows)
    quantiles = np.array([NormalDist().inv_cdf((rank + 0.5) / rows) for rank in range(rows)])
    scores = np.empty(values.shape)
    order = shuffled[values[shuffled].argsort(axis=0, kind="stable")]
    np.put_along_axis(scores, order, quantiles[:, None], axis=0)
    return scores


def _correlated(scores: HostArray, other: HostArray) -> bool:
    """Tell whether any column of scores goes with its column of `other`, or with the only one."""
    other = other - other.mean(axis=0)
    z = (scores * other).sum(axis=0) / np.sqrt((other**2).sum(axis=0))
    return bool(len(z) and abs(z).max() > -NormalDist().inv_cdf(_CHANCE / (2 * len(z))))
