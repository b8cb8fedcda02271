"""Decide which rows train and which test, for any block without looking at the others."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.lottery import GroupLottery, RowLottery
from pipeline.data.problem import Problem
from pipeline.data.sieves import UsableRows
from pipeline.data.sources.catalog import Entry
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit

# Each span of this many rows gives its share of a fixed count of rows. Blocks start on a span.
SPAN = 256
_DEFAULT_FRACTION = 0.2


@dataclass(frozen=True)
class Split:
    """A split says which of a table's rows are test rows: random ones, or the last."""

    rows: int
    test_rows: int
    random: bool
    seed: int
    # What put the test rows last, if not the file's own order: "groups", "test_data" or "random".
    by: str = ""
    unusable_rows: int = 0  # left out before the split, as they lack a target or a weight
    lottery: RowLottery | None = None  # what drew a random fraction; a fixed count has none

    @classmethod
    def of(cls, step: Fit, rows: int, entry: Entry | None) -> "Split":
        """Take the step's own split, else the catalog's if all rows are used, else a fifth."""
        if lottery := _row_lottery(step, rows, entry):
            count, random = lottery.tests_before(rows), True
        elif entry and not step.test_rows:
            count, random = sum(entry.split.values()), "random" in entry.split
        else:
            count, random = step.test_rows or 0, False
        _check_sides(rows - count, count)
        return cls(rows, count, random, step.seed, lottery=lottery)

    @property
    def kind(self) -> str:
        return self.by or ("random" if self.random else "last rows")

    @property
    def rule(self) -> str:
        """Say what decides a row's side. Two fits' scores compare only under the same rule."""
        if self.lottery:
            return "row number"
        return {"random": "fixed count", "groups": "group value"}.get(self.kind, self.kind)

    def __str__(self) -> str:
        tested = {
            "random": "a random {:,}",
            "last rows": "the last {:,}",
            "groups": "{:,} in other groups",
            "test_data": "the {:,} of test_data",
        }[self.kind]
        return f"{self.train_rows:,} training rows, tested on {tested.format(self.test_rows)}"

    @property
    def train_rows(self) -> int:
        return self.rows - self.test_rows

    def tests_in(self, block: range) -> int:
        return self._tests_before(block.stop) - self._tests_before(block.start)

    def trains_in(self, block: range) -> int:
        return len(block) - self.tests_in(block)

    def is_test(self, block: range) -> HostArray:
        if not self.random:
            return np.arange(block.start, block.stop) >= self.train_rows
        if self.lottery:
            return self.lottery.is_test(block)
        starts = range(block.start, block.stop, SPAN)
        quotas = np.array([self.tests_in(range(s, min(s + SPAN, block.stop))) for s in starts])
        lots = generator(self.seed, "split", block.start).random(len(starts) * SPAN)
        lots[len(block) :] = 2
        ranks = lots.reshape(-1, SPAN).argsort(axis=1).argsort(axis=1)
        chosen: HostArray = (ranks < quotas[:, None]).ravel()[: len(block)]
        return chosen

    def sample(self, block: range, size: int, purpose: str) -> HostArray:
        """Draw the block's part of `size` training rows, as places among its training rows."""
        size, count = min(size, self.train_rows), self.trains_in(block)
        before = block.start - self._tests_before(block.start)
        quota = size * (before + count) // self.train_rows - size * before // self.train_rows
        rng = generator(self.seed, purpose, block.start)
        return np.sort(rng.choice(count, quota, replace=False))

    def _tests_before(self, row: int) -> int:
        if not self.random:
            return max(0, row - self.train_rows)
        return self.lottery.tests_before(row) if self.lottery else self.test_rows * row // self.rows


def arranged(step: Fit, problem: Problem, entry: Entry | None) -> tuple[Problem, Split]:
    """Leave out the problem's unusable rows, and put last any that are set apart for testing."""
    by = "test_data" if problem.test else "" if problem.groups is None else "groups"
    if by and (step.test_rows or (problem.test and step.test_fraction)):
        other = "test_rows" if step.test_rows else "test_fraction"
        raise InputError(f"Both {by} and {other} choose the test rows. Keep one of them.")
    usable = UsableRows(tuple(p for p in (*problem.targets, problem.weight) if p is not None))
    given = [problem.table.head(problem.rows), *([problem.test] if problem.test else [])]
    gaps = [any(table.columns[c].gaps for c in usable.columns) for table in given]
    # Once rows are left out, the others are numbered anew. So their sides are drawn first.
    by_row = _row_lottery(step, None, entry) if gaps[0] and not by else None
    if lottery := by_row or _group_lottery(step, problem):
        sides = given[0].sifted(*(replace(usable, lottery=lottery, test=t) for t in (False, True)))
    else:
        sides = [t.sifted(usable)[0] if gap else t for t, gap in zip(given, gaps, strict=True)]
    table = replace(problem.table, segments=sum((side.segments for side in sides), ()))
    if by and (sides[0].rows < 2 or not sides[1].rows):
        raise InputError(
            f"Splitting by {by} leaves {sides[0].rows:,} rows with a target to train on, and "
            f"{sides[1].rows:,} to test on. Check the target, or choose the test rows another way."
        )
    if by or by_row:
        _check_sides(sides[0].rows, sides[1].rows)
        split = Split(table.rows, sides[1].rows, False, step.seed, by or "random", lottery=by_row)
    else:
        split = Split.of(step, table.rows, entry)
    unusable = sum(table.rows for table in given) - table.rows
    kept = replace(problem, table=table, rows=table.rows, test=None)
    return kept, replace(split, unusable_rows=unusable)


def _row_lottery(step: Fit, rows: int | None, entry: Entry | None) -> RowLottery | None:
    """Give the lottery, unless a count sets the test rows. `rows` is None if some are unusable."""
    listed = step.test_fraction is None and entry and entry.split and entry.rows in (0, rows)
    if step.test_rows or listed:
        return None
    return RowLottery(step.test_fraction or _DEFAULT_FRACTION, step.seed)


def _group_lottery(step: Fit, problem: Problem) -> GroupLottery | None:
    if problem.groups is None:
        return None
    fraction, column = (
        step.test_fraction or _DEFAULT_FRACTION,
        problem.table.columns[problem.groups],
    )
    return GroupLottery.share(fraction, column, problem.groups, step.seed)


def _check_sides(train_rows: int, test_rows: int) -> None:
    if train_rows < 2:
        raise InputError(
            f"Testing on {test_rows:,} of {train_rows + test_rows:,} rows leaves fewer than 2 to "
            "train on. Lower test_rows or test_fraction, or use more rows."
        )
    if not test_rows:
        raise InputError(
            f"None of the {train_rows:,} usable rows was drawn for testing. "
            "Raise test_fraction, set test_rows, or use more rows."
        )
