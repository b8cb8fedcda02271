"""Read how far back a lag lies, or how far ahead a horizon: a duration, or a count of rows."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from pipeline.errors import InputError
from pipeline.settings.durations import seconds

DAY = 86_400
MOST_LAGS = 1000
_COUNTED = re.compile(r" *([0-9]{1,9}) *(|rows?|mo|months?|y|years?) *")
_UNITS = {"w": 7 * DAY, "d": DAY, "h": 3600, "min": 60}


@dataclass(frozen=True)
class Distance:
    """A distance in time is so many seconds, calendar months, or rows of one series."""

    count: float
    unit: str  # seconds, months or rows

    @classmethod
    def of(cls, given: object, setting: str) -> "Distance":
        whole = isinstance(given, Integral) and not isinstance(given, bool)
        text = str(given) if whole or isinstance(given, str) else ""
        if counted := _COUNTED.fullmatch(text):
            count, word = int(counted[1]), counted[2][:1] or "r"
            found = cls(12 * count if word == "y" else count, "rows" if word == "r" else "months")
        else:
            found = cls(seconds(text) or 0, "seconds")
        if not found.count:
            raise InputError(
                f"{setting} cannot take {given!r}. Give auto, a duration above 0 such as 6h, 1d, "
                "2w or 3mo, or a count of rows such as 7."
            )
        return found

    def __str__(self) -> str:
        if self.unit != "seconds":
            word = "mo" if self.unit == "months" else " row" + "s" * (self.count > 1)
            return f"{self.count:.0f}{word}"
        for word, size in _UNITS.items():
            if not self.count % size:
                return f"{self.count // size:.0f}{word}"
        return f"{self.count:.6f}".rstrip("0").rstrip(".") + "s"

    def __mul__(self, factor: int) -> "Distance":
        return Distance(factor * self.count, self.unit)

    def extent(self, row: float) -> tuple[float, float]:
        """Give its least and its greatest length in seconds, if a row takes so many."""
        if self.unit != "months":
            length = self.count * (row if self.unit == "rows" else 1)
            return length, length
        years, months = divmod(self.count, 12)
        least = max(28 * months, math.floor(30.4 * months - 2.4))
        return DAY * (365 * years + least), DAY * (366 * years + 31 * months)

    def covers(self, other: "Distance", row: float) -> bool:
        """Tell whether it is never shorter than the other, if a row takes so many seconds."""
        if self.unit == other.unit:
            return self.count >= other.count
        # Rows that lie a month apart are as uneven as months are.
        slack = 0.9 if {self.unit, other.unit} == {"rows", "months"} else 1
        return self.extent(row)[0] >= slack * other.extent(row)[1]


def checked_distance(given: Any, setting: str) -> str | int:
    """Check a distance, and give it as a plain value."""
    Distance.of(given, setting)
    return given if isinstance(given, str) else int(given)


def checked_lags(lags: object) -> tuple[str | int, ...]:
    """Check the lags that a user listed, or wrote between commas, and give them as plain values."""
    if isinstance(lags, str):
        lags = [each.strip() for each in lags.strip("[]").split(",")]
    given = (isinstance(lags, Iterable) and list(lags)) or [lags]
    if len(given) > MOST_LAGS:
        raise InputError(f"There are {len(given):,} lags. List at most {MOST_LAGS:,}.")
    return tuple(checked_distance(each, "lags") for each in given)
