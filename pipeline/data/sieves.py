"""Pick out the rows that a fit can use, or those of them that lie on one side of a split."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.lottery import GroupLottery, RowLottery
from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True)
class UsableRows:
    """This sieve keeps the rows with no gap in `columns`, and perhaps only one side's."""

    columns: tuple[int, ...]
    lottery: GroupLottery | RowLottery | None = None
    test: bool = False
    cut: tuple[int, float] | None = None  # a column of times, and the last time that trains

    def __call__(self, block: HostArray, first_row: int) -> HostArray:
        kept = np.asarray(np.isfinite(block[:, list(self.columns)]).all(axis=1))
        if isinstance(self.lottery, RowLottery):
            kept &= self.lottery.is_test(range(first_row, first_row + len(block))) == self.test
        elif self.lottery:
            kept &= self.lottery.is_test(block) == self.test
        if self.cut:
            kept &= (block[:, self.cut[0]] > self.cut[1]) == self.test
        return kept
