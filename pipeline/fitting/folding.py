"""The passes that deal a fit's training rows into folds."""

import operator
from dataclasses import replace

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.splitting.dealers import GroupBuckets, GroupDealer, RowDealer
from pipeline.data.splitting.folds import Folds, labels_of, period_ends
from pipeline.data.splitting.lottery import GroupLottery
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.system.passes import Passes


def dealt(passes: Passes, step: Fit, raw: Blocks) -> Folds | None:
    """Make the step's folds, if it wants any."""
    if not (count := step.folds):
        return None
    problem, split, training = raw.problem, raw.split, raw.holding(test=False)
    if split.train_rows < 2 * count:
        raise InputError(
            f"folds={count} needs {2 * count} training rows, and there are {split.train_rows}. "
            "Lower folds, or use more rows."
        )
    ends = period_ends(split.timeline, count) if split.timeline else None
    if problem.grouping:
        return Folds(raw, count, _group_dealer(passes, raw, count), ends)
    if ends is not None:
        return Folds(raw, count, None, ends)
    if problem.classes:
        counts = passes.reduce("folds", training, _class_counts, operator.or_, raw).result()
    else:
        counts = {block.start: np.array([rows]) for block, rows in training.items()}
    return Folds(raw, count, RowDealer.of(count, split.seed, counts))


def by_ids(passes: Passes, raw: Blocks, position: int) -> Blocks:
    """View the training rows as a fit that tests a fifth of these ids, and does not read them."""
    raw = replace(raw, problem=replace(raw.problem, groups=position))
    raw = raw.keeping(raw.features.column != position)
    if not raw.split.test_rows:  # nothing will be scored
        return raw
    fold = views(passes, Folds(raw, 5, _group_dealer(passes, raw, 5)))[0]
    return replace(fold, split=replace(fold.split, refit=raw.split.refit))


def _group_dealer(passes: Passes, raw: Blocks, folds: int) -> GroupDealer:
    problem, training = raw.problem, raw.holding(test=False)
    buckets = GroupBuckets(GroupLottery(problem.grouping, raw.split.seed), problem.class_count or 1)
    found = passes.reduce("folds", training, _bucket_counts, operator.add, raw, buckets)
    return GroupDealer.of(folds, buckets, found.result())


def views(passes: Passes, folds: Folds) -> list[Blocks]:
    """View the table as each fold's own fit does."""
    training = folds.raw.holding(test=False)
    counts = passes.reduce("folds", training, _side_counts, operator.add, folds.raw, folds).result()
    return [folds.blocks(fold, np.array(counts)) for fold in range(folds.count)]


def _class_counts(raw: Blocks, block: range) -> dict[int, HostArray]:
    labels = labels_of(raw.problem, raw.table_rows(block, test=False))
    return {block.start: np.bincount(labels, minlength=raw.problem.outputs)}


def _bucket_counts(raw: Blocks, buckets: GroupBuckets, block: range) -> HostArray:
    rows = raw.table_rows(block, test=False)
    return buckets.counts(rows, labels_of(raw.problem, rows))


def _side_counts(raw: Blocks, folds: Folds, block: range) -> list[HostArray]:
    return [folds.sides(block, raw.table_rows(block, test=False)).sum(axis=2)]
