"""Cut a fit's training rows into folds for cross-validation. Its test rows take no part."""

from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.problem import Problem
from pipeline.data.splitting.dealers import GroupDealer, RowDealer
from pipeline.data.splitting.split import Split
from pipeline.data.splitting.timeline import Timeline
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host


@dataclass(frozen=True, eq=False)
class Folds:
    """Each fold tests some training rows, and trains on the others or on the earlier ones."""

    raw: Blocks
    count: int
    dealer: RowDealer | GroupDealer | None
    # With a time: where each of count + 1 periods ends. Fold i tests period i + 1.
    ends: HostArray | None = None

    @property
    def kind(self) -> str:
        if isinstance(self.dealer, GroupDealer) and self.raw.problem.groups is not None:
            return "groups" if self.ends is None else "groups and time"
        return "random" if self.dealer else "time"

    def sides(self, block: range, rows: Array) -> HostArray:
        """Mark the block's training `rows` that train and that test, as 2 × folds × rows."""
        problem, folds = self.raw.problem, np.arange(self.count)[:, None]
        sides = np.ones((2, self.count, len(rows)), bool)
        if self.dealer:
            dealt = (
                self.dealer.deal(block, labels_of(problem, rows))
                if isinstance(self.dealer, RowDealer)
                else self.dealer.deal(rows)
            )
            sides &= [dealt != folds, dealt == folds]
        if self.ends is not None:
            periods = np.searchsorted(self.ends, to_host(rows[:, problem.time]))
            sides &= [periods <= folds, periods == folds + 1]
        return sides

    def tested(self, block: range) -> list[Array]:
        """Read the block's rows that each fold tests, with the table's own columns."""
        rows = self.raw.table_rows(block, test=False)
        return [rows[namespace(rows).asarray(marks)] for marks in self.sides(block, rows)[1]]

    def blocks(self, fold: int, counts: HostArray) -> Blocks:
        """View the table as one fold's fit does. `counts` sum each block's `sides`."""
        whole, before = self.raw.split, np.vstack([[0, 0], counts[:, :, fold].cumsum(axis=0)])
        trains, tests = before[-1].tolist()
        if trains < 2 or not tests:
            raise InputError(
                f"By {self.kind}, fold {fold + 1} of {self.count} has {trains:,} rows to train on "
                f"and {tests:,} to test on. Lower folds."
            )
        timeline = whole.timeline
        if timeline and self.ends is not None:
            timeline = timeline.until(self.ends[fold])
        starts = np.array([block.start for block in self.raw.holding(test=False)])
        sizes = trains + tests, tests, False, whole.seed, "fold"
        split = _FoldSplit(
            *sizes, timeline=timeline, folds=self, fold=fold, starts=starts, before=before
        )
        return replace(self.raw, split=split, outer=self.raw)


@dataclass(frozen=True, eq=False, kw_only=True)
class _FoldSplit(Split):
    """A fold's sides depend on the rows' values, so each block's were counted beforehand."""

    folds: Folds
    fold: int
    starts: HostArray  # of the blocks that were counted
    before: HostArray  # the training and test rows before each of those, and after the last

    def places(self, block: range, rows: Array, *, test: bool) -> HostArray:
        own = self.folds.raw.split.places(block, rows, test=False)
        sides = self.folds.sides(block, rows[namespace(rows).asarray(own)])
        return np.asarray(own[sides[int(test), self.fold]])

    def _trains_before(self, row: int) -> int:
        return int(self.before[np.searchsorted(self.starts, row), 0])

    def _tests_before(self, row: int) -> int:
        return int(self.before[np.searchsorted(self.starts, row), 1])


def labels_of(problem: Problem, rows: Array) -> HostArray:
    """Give each row's class. A regression's rows are all of one."""
    return (
        to_host(problem.labels(rows)).astype(int) if problem.classes else np.zeros(len(rows), int)
    )


def period_ends(timeline: Timeline, folds: int) -> HostArray:
    """Cut the training rows into folds + 1 periods of about equal size, and give their ends."""
    ends = np.array([*(timeline.cut(i / (folds + 1)) for i in range(1, folds + 1)), np.inf])
    if len(np.unique(ends)) <= folds:
        raise InputError(
            f"folds={folds} needs {folds + 1} periods of time, and too many training rows have the "
            "same time for that. Lower folds, or set time to a finer column or to none."
        )
    return ends
