"""The numbers that a model takes, made from a table's columns."""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pipeline.data.column import Column, Form
from pipeline.data.text import hashing
from pipeline.data.text.lexicon import Lexicon
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace, on_gpu, to_host
from pipeline.numerics.moments import Moments

MAX_FEATURES = 20_000
# The rarer categories of a column have too few rows to learn from, and get no feature.
MOST_CATEGORIES = 256
_SUMS = 512  # the features onto which a text's words are projected
_DAY = 86_400
PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
_WAVES = {
    f"{name} {wave}": (period, phase)
    for name, period in PERIODS.items()
    for wave, phase in (("sin", 0.0), ("cos", math.pi / 2))
}
# The column's name; "value", "category", "missing", "words" or a wave; and which category or sum.
Feature = tuple[str, str, str]


@dataclass(frozen=True)
class Features:
    """Features are the numbers that a model takes. Each array has an entry for each of them."""

    sources: HostArray
    parts: HostArray
    levels: HostArray
    column: HostArray  # positions in the table
    code: HostArray  # of the category
    lexicons: Mapping[int, Lexicon] = field(default_factory=dict)  # of the `texts`

    @classmethod
    def bound(cls, listed: Sequence[Feature], columns: Sequence[Form]) -> "Features":
        if len(listed) > MAX_FEATURES:
            raise InputError(
                f"With one for each category there are {len(listed):,} features, and the limit is "
                f"{MAX_FEATURES:,}. Leave out some columns with --read ignore=NAME,NAME."
            )
        places = {column.name: position for position, column in enumerate(columns)}
        positions = [places[source] for source, _, _ in listed]
        codes = [columns[places[source]].code(level) for source, _, level in listed]
        sources, parts, levels = np.array(listed, object).reshape(-1, 3).T.copy()
        return cls(sources, parts, levels, np.array(positions, int), np.array(codes)).reading(
            columns
        )

    def reading(self, columns: Sequence[Form]) -> "Features":
        """Give the same features for the rows of a table, in whose lexicons their words are."""
        own = ((position, columns[position]) for position in self.texts)
        return replace(self, lexicons={p: c.texts for p, c in own if isinstance(c, Column)})

    @cached_property
    def texts(self) -> list[int]:
        """The positions of the columns whose words have features."""
        return list(dict.fromkeys(self.column[self.parts == "words"].tolist()))

    def __len__(self) -> int:
        return len(self.column)

    def __iter__(self) -> Iterator[Feature]:
        return zip(self.sources, self.parts, self.levels, strict=True)

    def __getitem__(self, chosen: HostArray) -> "Features":
        arrays = self.sources, self.parts, self.levels, self.column, self.code
        sources, parts, levels, column, code = (each[chosen] for each in arrays)
        return Features(sources, parts, levels, column, code, self.lexicons)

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
        for position in self.texts:
            own = np.flatnonzero((self.parts == "words") & (self.column == position))
            sums = hashing.projected(self.lexicons[position], to_host(block[:, position]), _SUMS)
            x[:, xp.asarray(own)] = xp.asarray(sums[:, self.levels[own].astype(int)])
        for part in set(self.parts) - {"value", "category", "words"}:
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
    names = {"value": source, "category": f"{source}={level}", "words": f"{source}: words {level}"}
    return names.get(part, f"{source}: {part}")


def words(column: Column) -> Iterator[Feature]:
    """List the sums of a column's words, unless its categories' features say as much."""
    varied = column.is_prose or column.stated or len(column.levels or ()) > MOST_CATEGORIES
    return ((column.name, "words", str(i)) for i in range(_SUMS * (column.worded and varied)))


def offered(column: Column) -> Iterator[Feature]:
    if column.is_prose:
        return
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
