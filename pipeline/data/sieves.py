"""The rows that a fit can use, and their split into whole groups."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.column import Column
from pipeline.data.parsing import integers
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator


@dataclass(frozen=True)
class Groups:
    """Each group draws a lot from its value and the seed. Those with the lowest are tested."""

    column: int
    seed: int
    highest_tested: float = 0.0

    @classmethod
    def share(cls, fraction: float, column: Column, position: int, seed: int) -> "Groups":
        if column.levels is None:
            return cls(position, seed, fraction)
        codes = {column.code(v) if column.text else integers.code(v) for v in column.levels}
        values = np.array([*codes, *[np.nan] * bool(column.gaps)])
        if len(values) < 2:
            raise InputError(f"{column.name!r} has only one group. Set groups to another column.")
        count = min(max(1, round(fraction * len(values))), len(values) - 1)
        return cls(position, seed, float(np.sort(cls(position, seed).lots(values))[count - 1]))

    def lots(self, values: HostArray) -> HostArray:
        """In [0, 1), by multiplying and folding the bits. NaN is a group of its own."""
        bits = (np.nan_to_num(values, nan=np.inf) + 0.0).view(np.uint64)
        for factor in generator(self.seed, "groups").integers(2**64, size=3, dtype=np.uint64):
            bits = (bits ^ bits >> np.uint64(32) ^ factor) * (factor | np.uint64(1))
        return np.asarray((bits >> np.uint64(11)) / 2**53)


@dataclass(frozen=True)
class Usable:
    """The rows with no gap in some columns, and with `groups` only those on one side."""

    columns: tuple[int, ...]
    groups: Groups | None = None
    test: bool = False

    def __call__(self, block: HostArray) -> HostArray:
        kept = np.asarray(np.isfinite(block[:, list(self.columns)]).all(axis=1))
        if groups := self.groups:
            kept &= (groups.lots(block[:, groups.column]) <= groups.highest_tested) == self.test
        return kept
