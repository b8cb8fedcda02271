"""Refuse the first row whose target or exposure a loss is not defined for, and name it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.data.column import Column, Form
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True)
class Domain:
    """A domain says which values the rows of a table may hold, for one loss."""

    targets: Sequence[int]  # positions in the table
    exposure: int | None
    refuses: Callable[[HostArray], HostArray]  # marks the targets that are too low
    takes: str  # the loss and its targets, as in "loss=gamma needs targets above 0"

    def may_be_left(self, columns: Sequence[Column]) -> bool:
        """Tell from the columns' least values whether the rows need a look."""
        lows = np.array([[columns[target].low for target in self.targets]])
        return bool(self.refuses(lows).any()) or (
            self.exposure is not None and columns[self.exposure].low <= 0
        )

    def check(
        self,
        rows: HostArray,
        used: HostArray,
        columns: Sequence[Form],
        name: Callable[[int], str],
        first: int,
    ) -> None:
        """Check the `used` rows of a block that starts at `first`. `name` numbers a row."""
        y = rows[:, list(self.targets)]
        faults = [
            (t, own, self.takes) for t, own in zip(self.targets, self.refuses(y).T, strict=True)
        ]
        if (position := self.exposure) is not None:
            exposure = rows[:, position]
            faults += [
                (position, exposure < 0, "an exposure cannot be negative"),
                (position, (exposure == 0) & (y > 0).any(axis=1), "its target is above 0"),
            ]
        for position, wrong, why in faults:
            if len(found := np.flatnonzero(wrong & used)):
                raise InputError(
                    f"Row {name(first + int(found[0]))} has {rows[found[0], position]:g} in "
                    f"{columns[position].name.strip()!r}, but {why}. Correct or remove such rows."
                )
