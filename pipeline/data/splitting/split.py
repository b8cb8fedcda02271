"""Decide which rows train and which test, for any block without looking at the others."""

from dataclasses import dataclass

import numpy as np

from pipeline.data.sources.catalog import Entry
from pipeline.data.splitting.lottery import RowLottery
from pipeline.data.splitting.timeline import Timeline
from pipeline.data.table import cut
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit

# Each span of this many rows gives its share of a fixed count of rows. Blocks start on a span.
SPAN = 256
DEFAULT_FRACTION = 0.2
_TESTED = {
    "random": "a random {:,}",
    "last rows": "the last {:,}",
    "groups": "{:,} in other groups",
    "test_data": "the {:,} of test_data",
    "new rows": "all {:,} new rows",
    "time": "the {:,} after {}",
    "groups and time": "{:,} in other groups after {}",
    "none": "none",
}


class NothingToTest(InputError):
    """The rows, or their groups or weights, are too few to leave both sides of a split some."""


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
    refit: bool = False  # whether the model is to learn the test rows too, once it has been scored

    @classmethod
    def of(cls, step: Fit, rows: int, entry: Entry | None) -> "Split":
        """Take the step's own split, else the catalog's if all rows are used, else a fifth."""
        if lottery := row_lottery(step, rows, entry):
            count, random = lottery.tests_before(rows), True
        else:
            count, random = counted_tests(step, rows, entry)
        check_sides(rows - count, count)
        return cls(rows, count, random, step.seed, lottery=lottery)

    def all_training(self) -> "Split":
        """Give the split of the same rows in which the test rows train too."""
        return Split(self.rows, 0, False, self.seed, timeline=self.timeline)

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
        then = ", which it then learns" * self.refit
        return (
            f"{self.train_rows:,} training rows, " * bool(self.train_rows)
            + f"tested on {tested}{then}"
        )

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
        quotas = np.array([self.tests_in(span) for span in cut(block, SPAN)])
        lots = generator(self.seed, "split", block.start).random(len(quotas) * SPAN)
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


def counted_tests(step: Fit, rows: int | None, entry: Entry | None) -> tuple[int, bool]:
    """Give the step's or the catalog's count of test rows, or 0, and whether they are random."""
    if step.test_rows:
        return step.test_rows, False
    if step.test_fraction is None and entry and entry.rows in (0, rows):
        return sum(entry.split.values()), "random" in entry.split
    return 0, False


def row_lottery(step: Fit, rows: int | None, entry: Entry | None) -> RowLottery | None:
    """Give the lottery, unless a count sets the test rows. `rows` is None if some are unusable."""
    if counted_tests(step, rows, entry)[0]:
        return None
    return RowLottery(step.test_fraction or DEFAULT_FRACTION, step.seed)


def check_sides(train_rows: int, test_rows: int) -> None:
    if train_rows < 2:
        raise NothingToTest(
            f"Testing on {test_rows:,} of {train_rows + test_rows:,} rows leaves fewer than 2 to "
            "train on. Lower test_rows or test_fraction, or use more rows."
        )
    if not test_rows:
        raise NothingToTest(
            f"None of the {train_rows:,} usable rows was drawn for testing. "
            "Raise test_fraction, set test_rows, or use more rows."
        )
