"""A profile is a small summary of one column's training values, to compare new rows with."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pipeline.data.column import Column
from pipeline.data.text import sampling
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL, quantiles
from pipeline.numerics.seeds import generator

_QUANTILES = np.r_[0.01, 0.99, np.linspace(0, 1, 21)]
_MOST_LEVELS = _MOST_POOLS = 256
# A number that has passed through float32, or through text, is still the same number.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Profile:
    """It counts the rows of a sample that lie below each of a few marks, and at each.

    A number's marks are 0 and the quantiles of its other values. A category's are the codes of its
    commonest levels, after a negative mark for each pool into which the other levels are dealt.
    A date has none, since new rows are later by nature. The last mark is NaN, which lies above all
    values: the rows at it are the gaps.
    """

    marks: HostArray
    levels: HostArray  # the category of each mark, or ""
    below: HostArray
    at: HostArray

    @classmethod
    def of(cls, column: Column, values: HostArray) -> "Profile":
        """Summarise a sample of a column's values, which are in random order."""
        marks, names = np.zeros(0), {}
        if column.text:
            # The rows that made a level look common would overstate it, so others count it.
            choosing, values = np.array_split(values, 2)
            names = _commonest(column, choosing, values)
            rare = int((~np.isin(values, list(names)) & ~np.isnan(values)).sum())
            marks = np.r_[-min(rare // SEVERAL, _MOST_POOLS) : 0, sorted(names)]
        elif column.kind != "date":
            others = values[abs(values) > 0]
            found = quantiles(others, _QUANTILES) if len(others) >= SEVERAL else others[:0]
            marks = np.union1d(found, [0.0])
        marks = np.append(marks, np.nan)
        levels = np.array([names.get(mark, "") for mark in marks.tolist()], object)
        empty = cls(marks, levels, *np.zeros((2, len(marks)), int))
        return empty.counted(values, column.text)

    def counted(self, values: HostArray, text: bool) -> "Profile":
        """Count the values of training rows in place of its own."""
        if text:
            return self.counting(self.pooled(values), 0)
        return self.counting(values, ROUNDING * abs(self.marks))

    def pooled(self, codes: HostArray) -> HostArray:
        """Replace each code of a category that has no mark with the mark of its pool, if any."""
        if not (pools := (self.marks < 0).sum()):
            return codes
        return np.where(np.isin(codes, self.marks), codes, -1 - codes % pools)

    def counting(self, values: HostArray, slack: HostArray | float) -> "Profile":
        """Count other values of the same column. One within `slack` of a mark is at it."""
        ordered = np.sort(values)
        below = np.searchsorted(ordered, self.marks - slack)
        at = np.searchsorted(ordered, self.marks + slack, side="right") - below
        return replace(self, below=below, at=at)

    @property
    def present(self) -> int:
        return int(self.below[-1])

    @property
    def gaps(self) -> int:
        return int(self.at[-1])


def _commonest(column: Column, choosing: HostArray, counted: HostArray) -> dict[float, str]:
    """Name the commonest codes in `choosing`, of those that several rows not in `counted` have."""
    taken, names = Counter(counted.tolist()), {}
    for name, rows in column.categories().items():
        if rows - taken[code := column.code(name)] >= SEVERAL:
            names[code] = name
    common = Counter(code for code in choosing.tolist() if code in names)
    return {code: names[code] for code, _ in common.most_common(_MOST_LEVELS)}


def profiled(column: Column, values: HostArray) -> list[tuple[Column, HostArray]]:
    """List what has a profile for a column: itself, or else the stand-ins of its free text."""
    return sampling.stand_ins(column, values) if column.is_prose else [(column, values)]


def variables(columns: Sequence[Column], sample: HostArray, names: Iterable[str]) -> xr.Dataset:
    """Profile the named columns for the store, from a sample (rows, columns) of their table."""
    order, wanted = generator(0, "profile").permutation(len(sample)), set(names)
    made = {
        own.name: Profile.of(own, values)
        for position, column in enumerate(columns)
        if column.name in wanted
        for own, values in profiled(column, sample[order, position])
    }
    return laid_out(made)


def continued(
    step: xr.Dataset, columns: Sequence[Column], sample: HostArray, share: float
) -> xr.Dataset:
    """Count further rows into a step's profiles. They are this share of the rows before them."""
    if "profile_moments" in step or not (made := stored(step)):  # as an older store's are coarse
        return step[[name for name in step if str(name).startswith("profile_")]].drop_attrs()
    rng = generator(len(sample), "profile")
    for column, own in zip(columns, rng.permutation(sample).T, strict=True):
        for each, values in profiled(column, own):
            if old := made.get(each.name):
                count = int(share * (old.present + old.gaps) + rng.random())
                new = old.counted(values[:count], each.text)
                made[each.name] = replace(old, below=old.below + new.below, at=old.at + new.at)
    return laid_out(made)


def laid_out(made: Mapping[str, Profile]) -> xr.Dataset:
    """Put the profiles of these columns end to end, as a store holds them."""
    owners = np.repeat(np.array(list(made), object), [len(p.marks) for p in made.values()])
    counts = np.vstack([np.column_stack([p.below, p.at]) for p in made.values()])
    return xr.Dataset(
        {
            "profile_column": ("mark", owners),
            "profile_level": ("mark", np.concatenate([p.levels for p in made.values()])),
            "profile_value": ("mark", np.concatenate([p.marks for p in made.values()])),
            "profile_rows": (("mark", "mark_side"), counts),
        }
    )


def column_names(step: xr.Dataset) -> set[str]:
    """Name the columns of which a step has profiles."""
    return set(step["profile_column"].values.tolist()) if "profile_column" in step else set()


def stored(step: xr.Dataset) -> dict[str, Profile]:
    """Read a step's profiles, by their columns' names."""
    if "profile_rows" not in step:
        return {}
    names, levels, marks, counts = (
        step[f"profile_{part}"].values for part in ("column", "level", "value", "rows")
    )
    spans = np.split(np.arange(len(marks)), np.flatnonzero(np.isnan(marks))[:-1] + 1)
    return {str(names[s[0]]): Profile(marks[s], levels[s], *counts[s].T) for s in spans}
