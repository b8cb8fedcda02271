"""Which rows train and which test, decided for any block without looking at the others."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.problem import Problem
from pipeline.data.sieves import Groups, Usable
from pipeline.data.sources.catalog import Entry
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit

# Each span of this many rows gives its share of a random test set. Blocks start on a span.
SPAN = 256
_DEFAULT_FRACTION = 0.2


@dataclass(frozen=True)
class Split:
    rows: int
    test_rows: int
    random: bool
    seed: int
    # What put the test rows last, if not the file's own order: "groups" or "test_data".
    by: str = ""
    unusable_rows: int = 0  # left out before the split, as they lack a target or a weight

    @classmethod
    def of(cls, step: Fit, rows: int, entry: Entry | None) -> "Split":
        """The step's own split, else the catalog's if all rows are used, else a random fifth."""
        if step.test_rows:
            count, random = step.test_rows, False
        elif step.test_fraction is None and entry and entry.split and entry.rows in (0, rows):
            count, random = sum(entry.split.values()), "random" in entry.split
        else:
            count, random = max(1, round(rows * (step.test_fraction or _DEFAULT_FRACTION))), True
        if rows - count < 2:
            raise InputError(
                f"Testing on {count:,} of {rows:,} rows leaves fewer than 2 to train on. "
                "Lower test_rows or test_fraction, or use more rows."
            )
        return cls(rows, count, random, step.seed)

    @property
    def kind(self) -> str:
        return self.by or ("random" if self.random else "last rows")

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
        starts = range(block.start, block.stop, SPAN)
        quotas = np.array([self.tests_in(range(s, min(s + SPAN, block.stop))) for s in starts])
        lots = generator(self.seed, "split", block.start).random(len(starts) * SPAN)
        lots[len(block) :] = 2
        ranks = lots.reshape(-1, SPAN).argsort(axis=1).argsort(axis=1)
        chosen: HostArray = (ranks < quotas[:, None]).ravel()[: len(block)]
        return chosen

    def sample(self, block: range, size: int, purpose: str) -> HostArray:
        """The block's part of `size` rows drawn from all training rows, as places among its own."""
        size, count = min(size, self.train_rows), self.trains_in(block)
        before = block.start - self._tests_before(block.start)
        quota = size * (before + count) // self.train_rows - size * before // self.train_rows
        rng = generator(self.seed, purpose, block.start)
        return np.sort(rng.choice(count, quota, replace=False))

    def _tests_before(self, row: int) -> int:
        if self.random:
            return self.test_rows * row // self.rows
        return max(0, row - self.train_rows)


def arranged(step: Fit, problem: Problem, entry: Entry | None) -> tuple[Problem, Split]:
    """The problem without its unusable rows, with any rows that were set apart for testing last."""
    by = "test_data" if problem.test else "" if problem.groups is None else "groups"
    if by and (step.test_rows or (problem.test and step.test_fraction)):
        other = "test_rows" if step.test_rows else "test_fraction"
        raise InputError(f"Both {by} and {other} choose the test rows. Keep one of them.")
    usable = Usable(tuple(p for p in (*problem.targets, problem.weight) if p is not None))
    given = [problem.table.head(problem.rows), *([problem.test] if problem.test else [])]
    if problem.groups is not None:
        column, fraction = problem.table.columns[problem.groups], step.test_fraction
        groups = Groups.share(fraction or _DEFAULT_FRACTION, column, problem.groups, step.seed)
        sides = given[0].sifted(*(replace(usable, groups=groups, test=t) for t in (False, True)))
    else:
        sides = [
            table.sifted(usable)[0] if any(table.columns[c].gaps for c in usable.columns) else table
            for table in given
        ]
    table = replace(problem.table, segments=sum((side.segments for side in sides), ()))
    if by and (sides[0].rows < 2 or not sides[1].rows):
        raise InputError(
            f"Splitting by {by} leaves {sides[0].rows:,} rows with a target to train on, and "
            f"{sides[1].rows:,} to test on. Check the target, or choose the test rows another way."
        )
    split = Split(table.rows, sides[1].rows, False, step.seed, by) if by else None
    split = split or Split.of(step, table.rows, entry)
    unusable = sum(table.rows for table in given) - table.rows
    kept = replace(problem, table=table, rows=table.rows, test=None)
    return kept, replace(split, unusable_rows=unusable)
