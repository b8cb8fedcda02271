"""Hold a table of text, which the terminal and the HTML page both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from pipeline.scoring.metrics import Metric


@dataclass(frozen=True)
class TextTable:
    """This is a table whose cells are already put into words."""

    kind: ClassVar[str] = "table"
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    heading: str = ""
    bold_column: int | None = None


def cell(figures: Mapping[str, Any], metric: Metric, name: str | None = None) -> str:
    """Write a metric's value among these figures, or that of `name` in the metric's format."""
    if (name := name or metric.name) not in figures:
        return ""
    return "undefined" if figures[name] is None else format(figures[name], metric.format)
