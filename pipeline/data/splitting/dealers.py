"""Deal training rows into folds, so that each class is spread as evenly as it can be.

A dealer is made from counts that one pass gathers. It then serves any block without the others.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pipeline.data.splitting.lottery import GroupLottery, hashed
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, to_host

_MOST_BUCKETS, _MOST_COUNTS = 2**14, 2**20


@dataclass(frozen=True, eq=False)
class RowDealer:
    """It deals each class's rows in rounds, one to each fold, starting at a random fold.

    A class's last round may be short, and starts where that of the class before it stopped. So the
    folds differ by at most one row, in each class and in all.
    """

    folds: int
    seed: int
    before: Mapping[int, HostArray]  # the rows of each class before a block, by the block's start
    totals: HostArray

    @classmethod
    def of(cls, folds: int, seed: int, counts: Mapping[int, HostArray]) -> "RowDealer":
        """Make it from the rows of each class in each block, by the block's start."""
        sums = np.cumsum(list(counts.values()), axis=0)
        return cls(folds, seed, dict(zip(counts, [0 * sums[0], *sums], strict=False)), sums[-1])

    def deal(self, block: range, labels: HostArray) -> HostArray:
        """Give the fold of each of the block's training rows."""
        order, ranks = np.argsort(labels.astype(np.int16), kind="stable"), np.empty_like(labels)
        counts = np.bincount(labels, minlength=len(self.totals))
        firsts = self.before[block.start] - (counts.cumsum() - counts)
        ranks[order] = np.arange(len(labels)) + firsts.repeat(counts)
        rounds, (whole, spare) = ranks // self.folds, np.divmod(self.totals, self.folds)
        lots = hashed((rounds * len(counts) + labels).astype(np.uint64), self.seed, "folds")
        starts = np.where(
            rounds < whole[labels],
            (lots * self.folds).astype(int),
            (spare.cumsum() - spare)[labels],
        )
        return np.asarray((ranks + starts) % self.folds)


@dataclass(frozen=True)
class GroupBuckets:
    """Groups are hashed into buckets, so that memory does not grow with their number."""

    lottery: GroupLottery
    classes: int

    def __len__(self) -> int:
        return min(_MOST_BUCKETS, _MOST_COUNTS // self.classes)

    def of(self, rows: Array) -> HostArray:
        return to_host(self.lottery.lots(rows) * len(self)).astype(int)

    def counts(self, rows: Array, labels: HostArray) -> HostArray:
        """Count the rows, as buckets × classes."""
        cells = self.of(rows) * self.classes + labels
        return np.bincount(cells, minlength=len(self) * self.classes).reshape(len(self), -1)


@dataclass(frozen=True, eq=False)
class GroupDealer:
    """It deals whole groups, each to the fold that has least of its classes so far.

    Those with the largest share of any class go first, which spreads the rare classes.
    """

    buckets: GroupBuckets
    folds: HostArray  # of each bucket

    @classmethod
    def of(cls, folds: int, buckets: GroupBuckets, counts: HostArray) -> "GroupDealer":
        if (filled := int(counts.any(axis=1).sum())) < folds:
            raise InputError(
                f"folds={folds} needs as many groups, and the training rows have {filled}. "
                "Lower folds, or set groups to another column."
            )
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        loads, dealt = np.zeros((folds, buckets.classes)), np.zeros(len(counts), np.int8)
        for bucket in np.argsort(-shares.max(axis=1), kind="stable")[:filled]:
            dealt[bucket] = np.lexsort([loads.sum(axis=1), loads @ shares[bucket]])[0]
            loads[dealt[bucket]] += shares[bucket]
        return cls(buckets, dealt)

    def deal(self, rows: Array) -> HostArray:
        """Give the fold of each row, from its group."""
        return np.asarray(self.folds[self.buckets.of(rows)])
