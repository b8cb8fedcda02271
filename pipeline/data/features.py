"""The numbers that a model takes, made from a table's columns."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from pipeline.data.column import FEWEST_NAMED, Column, Form
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu
from pipeline.numerics.moments import Moments

MAX_FEATURES = 20_000
# The rarer categories of a column have too few rows to learn from, and get no feature.
MOST_CATEGORIES = 256
_DAY = 86_400
PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
_WAVES = {
    f"{name} {wave}": (period, phase)
    for name, period in PERIODS.items()
    for wave, phase in (("sin", 0.0), ("cos", math.pi / 2))
}
# The column's name; "value", "category", "missing" or a wave; and which category.
Feature = tuple[str, str, str]


@dataclass(frozen=True)
class Features:
    """Features are the numbers that a model takes. Each array has an entry for each of them."""

    sources: HostArray
    parts: HostArray
    levels: HostArray
    column: HostArray  # positions in the table
    code: HostArray  # of the category

    @classmethod
    def bound(cls, listed: Sequence[Feature], columns: Sequence[Form]) -> "Features":
        if len(listed) > MAX_FEATURES:
            raise InputError(
                f"With one for each category there are {len(listed):,} features, and the limit is "
                f"{MAX_FEATURES:,}. Leave out some columns with --read ignore=NAME,NAME."
            )
        if not listed:
            raise InputError(
                f"No input has a category with {FEWEST_NAMED} rows or more, and rarer text is not "
                "stored in a model. Add another input, or more rows."
            )
        places = {column.name: position for position, column in enumerate(columns)}
        positions = [places[source] for source, _, _ in listed]
        codes = [columns[places[source]].code(level) for source, _, level in listed]
        sources, parts, levels = (np.array(texts, object) for texts in zip(*listed, strict=True))
        return cls(sources, parts, levels, np.array(positions), np.array(codes))

    def __len__(self) -> int:
        return len(self.column)

    def __iter__(self) -> Iterator[Feature]:
        return zip(self.sources, self.parts, self.levels, strict=True)

    def __getitem__(self, chosen: HostArray) -> "Features":
        return Features(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def names(self) -> HostArray:
        return np.array([name_of(feature) for feature in self], object)

    @property
    def category_levels(self) -> dict[int, dict[str, float]]:
        """The categories that have a feature, by their column's position: each name's code."""
        found, own = dict[int, dict[str, float]](), self[self.parts == "category"]
        for position, level, code in zip(own.column.tolist(), own.levels, own.code, strict=True):
            found.setdefault(position, {})[level] = float(code)
        return found

    def of(self, block: Array) -> Array:
        """A value or a wave is NaN where its column has a gap."""
        xp = namespace(block)
        x = block.take(xp.asarray(self.column), axis=1)
        if (is_category := self.parts == "category").any():
            x = xp.where(xp.asarray(is_category), x == xp.asarray(self.code), x)
        for part in set(self.parts) - {"value", "category"}:
            given = x[:, places := xp.asarray(np.flatnonzero(self.parts == part))]
            if part == "missing":
                x[:, places] = xp.isnan(given).astype(float)
            else:
                period, phase = _WAVES[part]
                x[:, places] = xp.sin(given % period * (2 * math.pi / period) + phase)
        return x

    def moments(self, block: Array) -> Moments:
        """Give the moments of `of(block)`. Those of categories need only their counts."""
        is_category, rows = self.parts == "category", len(block)
        if on_gpu(block) or not (rows and is_category.any()):
            return Moments.of(self.of(block))
        counts = np.zeros(len(self))
        for position in np.unique(self.column[is_category]):
            own, ordered = is_category & (self.column == position), np.sort(block[:, position])
            first, last = (ordered.searchsorted(self.code[own], side) for side in ("left", "right"))
            counts[own] = last - first
        mean = counts / rows
        arrays = np.stack([mean, counts * (1 - mean), mean == 1, mean > 0, 0 * mean + rows])
        others = Moments.of(self[~is_category].of(block))
        arrays[:, ~is_category] = (
            others.mean,
            others.squares,
            others.low,
            others.high,
            others.present,
        )
        return Moments(rows, *arrays)


def name_of(feature: Feature) -> str:
    source, part, level = feature
    return {"value": source, "category": f"{source}={level}"}.get(part, f"{source}: {part}")


def offered(column: Column) -> Iterator[Feature]:
    if column.text:
        counts = column.named()
        common = set(heapq.nlargest(MOST_CATEGORIES, counts, counts.__getitem__))
        yield from ((column.name, "category", level) for level in counts if level in common)
    else:
        yield column.name, "value", ""
    if column.kind == "date":
        yield from ((column.name, wave, "") for wave in _WAVES)
    if column.gaps:
        yield column.name, "missing", ""
