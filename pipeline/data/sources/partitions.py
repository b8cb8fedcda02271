"""Read folder names such as year=2026, in which Hive, Spark and Arrow keep a column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np

from pipeline.data import words
from pipeline.data.parsing import dates

_NULL = "__HIVE_DEFAULT_PARTITION__"
_FOLDER = re.compile(r"([^=]+)=(.*)")
# The first kind that fits every value of a key is its kind. Codes such as 01 stay text.
_KINDS = {
    "whole": re.compile(r"0|-?[1-9]\d{0,17}"),
    "text": re.compile(r"-?\d+|true|false", re.IGNORECASE),
    "real": re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE),
}


@dataclass(frozen=True)
class PartitionKey:
    """A key is a column that has one value for a whole file."""

    name: str
    value: str | None
    kind: str  # whole, real, level (a category, as spelled) or text (to be judged as in a CSV file)


def is_key(folder: str) -> bool:
    return bool(_FOLDER.fullmatch(folder))


def keys(paths: Sequence[str]) -> list[tuple[PartitionKey, ...]]:
    """Find the keys in the folders of each path. A key has the same kind in all of them."""
    found = [_values(path) for path in paths]
    seen = defaultdict(set)
    for values in found:
        for name, value in values.items():
            seen[name].add(value)
    kinds = {name: _kind(filter(None, values)) for name, values in seen.items()}
    return [tuple(PartitionKey(name, each[name], kinds[name]) for name in each) for each in found]


def _values(path: str) -> dict[str, str | None]:
    pairs = (match.groups() for match in map(_FOLDER.fullmatch, path.split("/")[:-1]) if match)
    return {
        words.tidy(unquote(name)): None if value in ("", _NULL) else unquote(value)
        for name, value in pairs
    }


def _kind(values: Iterable[str]) -> str:
    listed = sorted(values)
    for kind, shape in _KINDS.items():
        if all(map(shape.fullmatch, listed)):
            return kind if listed else "text"
    return "text" if np.isfinite(dates.parse(listed, dates.ISO)).all() else "level"
