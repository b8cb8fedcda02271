"""Decide which rows train and which test, for any block without looking at the others."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data import origins, repeats, timeline
from pipeline.data.lottery import RowLottery, row_keys
from pipeline.data.problem import Problem
from pipeline.data.sieves import CopiesOfTests, UsableRows
from pipeline.data.sources.catalog import Entry
from pipeline.data.table import Table
from pipeline.data.timeline import Timeline
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit

# Each span of this many rows gives its share of a fixed count of rows. Blocks start on a span.
SPAN = 256
_DEFAULT_FRACTION = 0.2
_TESTED = {
    "random": "a random {:,}",
    "last rows": "the last {:,}",
    "groups": "{:,} in other groups",
    "test_data": "the {:,} of test_data",
    "time": "the {:,} after {}",
    "groups and time": "{:,} in other groups after {}",
}


@dataclass(frozen=True)
class Split:
    """A split says which of a table's rows are test rows: random ones, or the last."""

    rows: int
    test_rows: int
    random: bool
    seed: int
    # What put the test rows last, if not the file's own order: a key of `_TESTED`.
    by: str = ""
    unusable_rows: int = 0  # left out before the split, as they lack a target, weight or time
    lottery: RowLottery | None = None  # what drew a random fraction; a fixed count has none
    timeline: Timeline | None = None  # of the training rows, if the problem has a time
    after: str = ""  # the time after which rows are tested, as the user would write it
    rows_aside: int = 0  # on one side by their group, and on the other by their time
    early_share: float = 0.0  # of test_data's times, that are no later than a training row's
    by_values: bool = False  # whether a random side follows from the row's values, as it has copies
    copies_of_tests: int = 0  # training rows that a test row repeats. If most are, they stay
    copies_stay: bool = False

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
        if self.lottery or self.by_values:
            return "row values" if self.by_values else "row number"
        return {"random": "fixed count", "groups": "group value"}.get(self.kind, self.kind)

    def __str__(self) -> str:
        tested = _TESTED[self.kind].format(self.test_rows, self.after)
        return f"{self.train_rows:,} training rows, tested on {tested}"

    @property
    def train_rows(self) -> int:
        return self.rows - self.test_rows

    def tests_in(self, block: range) -> int:
        return self._tests_before(block.stop) - self._tests_before(block.start)

    def trains_in(self, block: range) -> int:
        return self._trains_before(block.stop) - self._trains_before(block.start)

    def places(self, block: range, rows: Array, *, test: bool) -> HostArray:
        """Find the test or the training rows among all the block's `rows`."""
        return np.flatnonzero(self.is_test(block) == test)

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
        before = self._trains_before(block.start)
        quota = size * (before + count) // self.train_rows - size * before // self.train_rows
        rng = generator(self.seed, purpose, block.start)
        return np.sort(rng.choice(count, quota, replace=False))

    def _trains_before(self, row: int) -> int:
        return row - self._tests_before(row)

    def _tests_before(self, row: int) -> int:
        if not self.random:
            return max(0, row - self.train_rows)
        return self.lottery.tests_before(row) if self.lottery else self.test_rows * row // self.rows


def arranged(step: Fit, problem: Problem, entry: Entry | None) -> tuple[Problem, Split]:
    """Leave out the problem's unusable rows, and put last any that are set apart for testing."""
    by, table = _decider(step, problem), problem.table.head(problem.rows)
    if problem.groups is None and problem.time is None:
        problem = replace(problem, copied=repeats.copied_columns(problem))
    listed = entry and "random" not in entry.split and not _row_lottery(step, problem.rows, entry)
    by_values = bool(problem.copied and not (by or step.test_rows or listed))
    labelled = UsableRows(tuple(p for p in (*problem.targets, problem.weight) if p is not None))
    usable, times, cut = labelled, None, math.inf
    if problem.time is not None:
        usable = UsableRows((*labelled.columns, problem.time))
        times = Timeline.of(table, problem.time, usable)
    # Once rows are left out, the others are numbered anew. So their sides are drawn first.
    by_row = _row_lottery(step, None, entry) if _has_gaps(table, usable) and not by else None
    side, aside = replace(usable, lottery=by_row), 0
    if by_values or problem.groups is not None:
        fraction = step.test_fraction or _DEFAULT_FRACTION
        side = replace(side, lottery=problem.group_lottery(fraction, step.seed))
    if times and not problem.test:
        cut = _last_training_time(step, table, times)
        side = replace(side, cut=(times.column, cut))
    if side.lottery or side.cut:
        *sides, either = table.sifted(side, replace(side, test=True), usable)
        aside = either.rows - sides[0].rows - sides[1].rows
    else:
        sides = [_kept(table, usable), *([_kept(problem.test, labelled)] if problem.test else [])]
    kept = replace(table, segments=sum((each.segments for each in sides), ()))
    if by and (sides[0].rows < 2 or not sides[1].rows):
        raise InputError(
            f"Splitting by {by} leaves {sides[0].rows:,} rows with a target to train on, and "
            f"{sides[1].rows:,} to test on. Check the target, or choose the test rows another way."
        )
    if by or side.lottery:
        _check_sides(sides[0].rows, sides[1].rows)
        split = Split(kept.rows, sides[1].rows, False, step.seed, by or "random", lottery=by_row)
        split = replace(split, by_values=by_values)
    else:
        split = Split.of(step, kept.rows, entry)
    if times:
        after = timeline.written(table.columns[times.column], cut) if side.cut else ""
        split = replace(split, timeline=times.until(cut), after=after, rows_aside=aside)
    if times and problem.test and (tested := Timeline.of(problem.test, times.column, usable)).rows:
        split = replace(split, early_share=1 - tested.share_after(times.times[-1]))
    unusable = table.rows + (problem.test.rows if problem.test else 0) - kept.rows - aside
    if problem.copied and not by_values:
        kept, split = _without_copies_of_tests(problem, table, usable, kept, split)
    arranged = replace(problem, table=kept, rows=kept.rows, test=None)
    return arranged, replace(split, unusable_rows=unusable)


def _without_copies_of_tests(
    problem: Problem, table: Table, usable: UsableRows, kept: Table, split: Split
) -> tuple[Table, Split]:
    """Leave out of `kept` the training rows that its test rows, which come last, repeat."""
    tests, size = range(split.train_rows, split.rows), kept.chunk_rows
    blocks = (kept.read(tests[start : start + size]) for start in range(0, len(tests), size))
    keys = np.unique(np.concatenate([row_keys(block, problem.copied) for block in blocks]))
    first, beside = table.rows, _kept(problem.test, usable) if problem.test else Table(())
    if not problem.test:
        first = origins.position(table, *origins.origin(kept, split.train_rows)) or 0
    [left] = table.sifted(
        replace(usable, barred=CopiesOfTests(problem.copied, keys.tobytes(), first))
    )
    left = replace(left, segments=left.segments + beside.segments)
    split = replace(split, copies_of_tests=kept.rows - left.rows)
    if split.train_rows - split.copies_of_tests < max(2, split.train_rows / 10):
        return kept, replace(split, copies_stay=True)
    return left, replace(split, rows=left.rows)


def _decider(step: Fit, problem: Problem) -> str:
    """Name what in the data decides the sides, if anything does, and refuse a rival setting."""
    if step.test_after is not None and problem.time is None:
        dated = [column.name for column in problem.table.columns if column.kind == "date"]
        raise InputError(
            f"test_after needs the column of times. Set time={dated[0] if dated else 'COLUMN'}."
        )
    if problem.test:
        by, rivals = "test_data", ["test_rows", "test_fraction", "test_after"]
    elif problem.groups is not None:
        by, rivals = "groups" if problem.time is None else "groups and time", ["test_rows"]
    else:
        return "" if problem.time is None else "time"
    if given := [name for name in rivals if getattr(step, name) is not None]:
        raise InputError(f"Both {by} and {given[0]} choose the test rows. Keep one of them.")
    return by


def _has_gaps(table: Table, usable: UsableRows) -> bool:
    return any(table.columns[column].gaps for column in usable.columns)


def _kept(table: Table, usable: UsableRows) -> Table:
    return table.sifted(usable)[0] if _has_gaps(table, usable) else table


def _last_training_time(step: Fit, table: Table, times: Timeline) -> float:
    column = table.columns[times.column]
    if math.isinf(times.cut(0)):
        raise InputError(
            f"No row with a target is later than another by {column.name!r}. Choose another time."
        )
    if step.test_after is None:
        if step.test_rows:
            _check_sides(times.rows - step.test_rows, step.test_rows)
        share = (step.test_rows or 0) / times.rows or step.test_fraction or _DEFAULT_FRACTION
        return times.cut(1 - share)
    cut, ends = timeline.moment(column, step.test_after), times.times[[0, -1]]
    if not ends[0] <= cut < ends[1]:
        first, last = (timeline.written(column, time) for time in ends)
        raise InputError(
            f"test_after={step.test_after} leaves no {'training' if cut < ends[0] else 'test'} "
            f"rows: those with a target have {column.name!r} from {first} to {last}. "
            "Choose a time between."
        )
    return cut


def _row_lottery(step: Fit, rows: int | None, entry: Entry | None) -> RowLottery | None:
    """Give the lottery, unless a count sets the test rows. `rows` is None if some are unusable."""
    listed = step.test_fraction is None and entry and entry.split and entry.rows in (0, rows)
    if step.test_rows or listed:
        return None
    return RowLottery(step.test_fraction or _DEFAULT_FRACTION, step.seed)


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
