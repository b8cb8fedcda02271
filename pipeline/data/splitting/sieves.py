"""Pick out the rows that a fit can use, or those of them that lie on one side of a split."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.splitting.lottery import GroupLottery, RowLottery, row_keys
from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True)
class CopiesOfTests:
    """This finds the training rows that some test row repeats, where the user named the sides."""

    columns: tuple[int, ...]
    keys: bytes  # the test rows' sorted `row_keys`
    first_test: int  # the number of the first row that is no training row

    def __call__(self, block: HostArray, first_row: int) -> HostArray:
        keys, own = np.frombuffer(self.keys, np.uint64), row_keys(block, self.columns)
        copied = keys[np.searchsorted(keys[:-1], own)] == own
        return np.asarray(copied & (first_row + np.arange(len(block)) < self.first_test))


@dataclass(frozen=True)
class UsableRows:
    """This sieve keeps the rows with no gap in `columns`, and perhaps only one side's."""

    columns: tuple[int, ...]
    lottery: GroupLottery | RowLottery | None = None
    test: bool = False
    cut: tuple[int, float] | None = None  # a column of times, and the last time that trains
    barred: CopiesOfTests | None = None

    def __call__(self, block: HostArray, first_row: int) -> HostArray:
        kept = np.asarray(np.isfinite(block[:, list(self.columns)]).all(axis=1))
        if isinstance(self.lottery, RowLottery):
            kept &= self.lottery.is_test(range(first_row, first_row + len(block))) == self.test
        elif self.lottery:
            kept &= self.lottery.is_test(block) == self.test
        if self.cut:
            kept &= (block[:, self.cut[0]] > self.cut[1]) == self.test
        if self.barred:
            kept &= ~self.barred(block, first_row)
        return kept
