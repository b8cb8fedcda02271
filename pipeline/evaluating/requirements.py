"""A requirement is a bound on one figure, such as auc>=0.8, that a scheduled job can test."""

import math
import operator
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.errors import InputError

_SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_FORM = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


@dataclass(frozen=True)
class Requirement:
    """A requirement is met if its figure stands to its bound as its sign says."""

    figure: str
    sign: str
    bound: str  # as the user wrote it

    @classmethod
    def parsed(cls, text: str) -> "Requirement":
        if not (found := _FORM.fullmatch(text)) or not math.isfinite(float(found[3])):
            raise InputError(
                f"--require takes a metric, one of {' '.join(_SIGNS)} and a number, not {text!r}. "
                "Write it in quotes, as in --require 'auc>=0.8'."
            )
        return cls(*found.groups())

    def __str__(self) -> str:
        return f"{self.figure}{self.sign}{self.bound}"

    def check_among(self, figures: Collection[str], owner: str) -> None:
        if self.figure not in figures:
            raise InputError(
                f"--require names {self.figure!r}, which is not a metric of {owner}. "
                f"Choose from: {', '.join(figures)}."
            )

    def tested(self, figures: Mapping[str, Any]) -> dict[str, Any]:
        """Test it, and give the result as --json does. An undefined figure meets no bound."""
        value = figures[self.figure]
        met = value is not None and _SIGNS[self.sign](value, float(self.bound))
        return {"requirement": str(self), "value": value, "met": met}
