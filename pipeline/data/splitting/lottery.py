"""Draw the test rows, or the test groups, so that each keeps its side when the table grows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pipeline.data.column import Column
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.numerics.seeds import generator

# The shortest table that can be split has one row to test and two to train.
_FEWEST_ROWS = 3


@dataclass(frozen=True)
class RowLottery:
    """A row lottery tests a fraction of the rows, by the seed and each row's number alone.

    With s the share of the smaller side, the rows are cut into strata of length 1 / s, and each
    stratum gives that side one row at random. So the first n rows hold n s of them, to within one.
    """

    fraction: float
    seed: int

    def is_test(self, rows: range) -> HostArray:
        """Tell which of these consecutive rows are test rows."""
        first, stop = self._drawn_before(rows.start), self._drawn_before(rows.stop)
        later = np.arange(first + 1, stop + 1, dtype=np.uint64)
        points = np.append(self._drawn(first), self._points(later).astype(np.int64))
        points[1:] += points[1:] == points[:-1]
        drawn = np.zeros(len(rows), bool)
        drawn[points[:-1] - rows.start] = True
        return drawn if self.fraction <= 0.5 else ~drawn

    def tests_before(self, row: int) -> int:
        """Count the test rows before this one, in a time that does not depend on its number."""
        drawn = self._drawn_before(row)
        return drawn if self.fraction <= 0.5 else row - drawn

    @property
    def _share(self) -> float:
        # A smaller share draws no other rows from any table, and its strata would overflow.
        return max(min(self.fraction, 1 - self.fraction), 2.0**-60)

    def _drawn_before(self, row: int) -> int:
        stratum = max(0, int(row * self._share) - 1)
        while self._drawn(stratum) < row:
            stratum += 1
        return stratum

    def _drawn(self, stratum: int) -> int:
        """Give a stratum's row. A row that straddles two strata goes to the first that draws it."""
        point = self._point(stratum)
        return point + (stratum > 0 and point == self._point(stratum - 1))

    def _point(self, stratum: int) -> int:
        if stratum == 0:  # it draws early, so that the shortest table has both sides
            return int(hashed(0, self.seed, "split") * min(1 / self._share, _FEWEST_ROWS))
        return int(self._points(stratum))

    def _points(self, strata: Any) -> Any:
        return (strata + hashed(strata, self.seed, "split")) / self._share


@dataclass(frozen=True)
class GroupLottery:
    """A group lottery draws a lot from each group's value and the seed, and tests the lowest."""

    columns: tuple[int, ...]  # in which a group's rows agree
    seed: int
    highest_tested: float = 0.0

    @classmethod
    def share(cls, fraction: float, column: Column, position: int, seed: int) -> "GroupLottery":
        """Test each group with this chance, but move one group over if a side would be empty."""
        if column.levels is None:
            return cls((position,), seed, fraction)
        codes = set(map(column.held_as, column.levels))
        values = np.array([*codes, *[np.nan] * bool(column.gaps)])
        if len(values) < 2:
            raise InputError(f"{column.name!r} has only one group. Set groups to another column.")
        lots = np.sort(cls((0,), seed).lots(values[:, None]))
        return cls((position,), seed, float(np.clip(fraction, lots[0], lots[-2])))

    def is_test(self, block: Array) -> Array:
        return self.lots(block) <= self.highest_tested

    def lots(self, block: Array) -> Array:
        """Give each row its group's lot, in [0, 1)."""
        return hashed(row_keys(block, self.columns), self.seed, "groups")


def row_keys(block: Array, columns: Sequence[int]) -> Array:
    """Give each row a uint64 that depends only on its values in these columns. Gaps are equal."""
    xp = namespace(block)
    values = block.take(xp.asarray(columns, int), axis=1) + 0.0
    values[xp.isnan(values)] = np.inf
    bits = values.view(np.uint64)
    if len(columns) == 1:
        return bits[:, 0]
    # A round number has only high bits, and a product would push those out.
    bits ^= bits >> np.uint64(32)
    bits ^= bits >> np.uint64(16)
    factors = generator(0, "rows").integers(2**64, size=len(columns), dtype=np.uint64) | 1
    return bits @ xp.asarray(factors)


def hashed(bits: Any, seed: int, purpose: str) -> Any:
    """Hash a Python integer, or an array of uint64, into [0, 1) by multiplying and folding."""
    for factor in _factors(seed, purpose):
        bits = (bits ^ bits >> 32 ^ factor) * (factor | 1) & 2**64 - 1
    return (bits >> 11) / 2**53


@lru_cache
def _factors(seed: int, purpose: str) -> tuple[int, ...]:
    return tuple(generator(seed, purpose).integers(2**64, size=3, dtype=np.uint64).tolist())
