"""Sort rows by their value in one column, so that each value gets figures of its own."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.data.column import MAX_CLASSES, Column
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

_MOST_CELLS = 2**22  # in the confusion matrices of all the slices together


@dataclass(frozen=True)
class Slices:
    """The slices are a column's values, in sorted order. The last, None, stands for a gap."""

    name: str
    position: int
    values: list[Any]
    codes: HostArray

    @classmethod
    def of(cls, column: Column, position: int, classes: int) -> "Slices":
        found, most = column.counts(), min(MAX_CLASSES, _MOST_CELLS // max(1, classes) ** 2)
        if column.kind == "ignored":
            raise InputError(f"{column.name!r} does not hold plain values. Choose another --by.")
        if found is None or len(found) > most:
            raise InputError(
                f"{column.name!r} has more than {most:,} values, too many for --by. "
                "Add a coarser column, such as a band or a month."
            )
        values = list(found) if column.text else sorted(found)
        codes = np.array([*map(column.held_as, values), np.nan])
        return cls(column.name, position, [*_plain(column, values), None], codes)

    def places(self, rows: HostArray) -> HostArray:
        """Find each row's place in `values`."""
        order = self.codes.argsort()
        return order[np.searchsorted(self.codes[order], rows[:, self.position])]


def _plain(column: Column, values: list[Any]) -> list[Any]:
    """Give the values as JSON can hold them, and as the user would write them."""
    if column.kind == "date":
        times = np.rint(np.array(values) * 1e6).astype("datetime64[us]")
        unit = next(u for u in ("D", "s", "us") if (times.astype(f"M8[{u}]") == times).all())
        return [str(time) for time in times.astype(f"M8[{unit}]")]
    if column.kind == "boolean":
        return list(map(bool, values))
    return list(map(int, values)) if column.whole and not column.text else values
