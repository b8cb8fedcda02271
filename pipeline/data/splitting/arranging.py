"""Choose a fit's test rows, leave out the rows that it cannot use, and put the rest in order.

Where the rows' values decide their sides, the test rows come last. So a `Split` need only count.
"""

import math
from dataclasses import replace

import numpy as np

from pipeline.data.problem import Problem
from pipeline.data.sources.catalog import Entry
from pipeline.data.splitting import repeats, timeline
from pipeline.data.splitting.lottery import row_keys
from pipeline.data.splitting.sieves import CopiesOfTests, UsableRows
from pipeline.data.splitting.split import (
    DEFAULT_FRACTION,
    NothingToTest,
    Split,
    check_sides,
    counted_tests,
    row_lottery,
)
from pipeline.data.splitting.timeline import Timeline
from pipeline.data.table import Table, cut
from pipeline.errors import InputError
from pipeline.settings import Fit


def arranged(step: Fit, problem: Problem, entry: Entry | None) -> tuple[Problem, Split]:
    """Give the problem with only the rows that this step uses, and their split."""
    named = (step.test_rows, step.test_fraction, step.test_after, problem.test)
    if step.start_from and named == (None,) * 4 and step.refit is not False:
        return _all_tested(step, problem)
    by = _decider(step, problem, entry)
    given = problem.rows + (problem.test.rows if problem.test else 0)
    problem = replace(problem, table=problem.table.head(problem.rows))
    if problem.groups is None and problem.time is None:
        problem = replace(problem, copied=repeats.copied_columns(problem))
    if problem.test:
        kept, split = _by_test_data(step, problem, problem.test)
    elif step.test_fraction == 0:
        kept, split = _untested(step, problem)
    elif by:
        kept, split = _by_groups_or_time(step, problem, by)
    else:
        kept, split = _by_rows(step, problem, entry)
    split = replace(split, unusable_rows=given - kept.rows - split.rows_aside)
    if problem.copied and split.test_rows and not split.by_values:
        kept, split = _without_copies_of_tests(problem, kept, split)
    listed = not by and entry and entry.split and entry.rows in (0, problem.rows)
    refit = step.refit if step.refit is not None else named == (None,) * 4 and not listed
    split = replace(split, refit=refit and split.test_rows > 0)
    return replace(problem, table=kept, rows=kept.rows, test=None), split


def _all_tested(step: Fit, problem: Problem) -> tuple[Problem, Split]:
    """A model that goes on has learned none of the rows, so all can test it before it does."""
    if not (kept := _kept(problem.table, _usable(problem))).rows:
        raise InputError(
            "No new row has a sound target, and any weight, time or exposure that the model needs. "
            "Give labelled rows."
        )
    split = Split(kept.rows, kept.rows, False, step.seed, "new rows", problem.rows - kept.rows)
    return replace(problem, table=kept, rows=kept.rows), replace(split, refit=True)


def _decider(step: Fit, problem: Problem, entry: Entry | None) -> str:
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
    elif problem.time_is_auto and step.test_after is None:
        counted, _ = counted_tests(step, problem.rows, entry)
        return "" if problem.time is None or counted else "time"
    else:
        return "" if problem.time is None else "time"
    if given := [name for name in rivals if getattr(step, name) is not None]:
        raise InputError(f"Both {by} and {given[0]} choose the test rows. Keep one of them.")
    return by


def _untested(step: Fit, problem: Problem) -> tuple[Table, Split]:
    """Train on every usable row."""
    kept, times = _kept(problem.table, usable := _usable(problem)), None
    if kept.rows < 2:
        raise InputError("Fewer than 2 rows have a target to train on. Check it, or use more rows.")
    if problem.time is not None:
        times = Timeline.of(problem.table, problem.time, usable).until(math.inf)
    return kept, Split(kept.rows, 0, False, step.seed, "none", timeline=times)


def _by_rows(step: Fit, problem: Problem, entry: Entry | None) -> tuple[Table, Split]:
    """Test random rows, or the last. A row that is drawn takes its copies with it."""
    table, usable = problem.table, _usable(problem)
    listed = entry and "random" not in entry.split and not row_lottery(step, problem.rows, entry)
    if problem.copied and not (step.test_rows or listed):
        lots = problem.group_lottery(step.test_fraction or DEFAULT_FRACTION, step.seed)
        kept, split = _sifted(step, table, replace(usable, lottery=lots), "random")
        return kept, replace(split, by_values=True)
    # Once rows are left out, the others are numbered anew. So their sides are drawn first.
    if _has_gaps(table, usable) and (lottery := row_lottery(step, None, entry)):
        kept, split = _sifted(step, table, replace(usable, lottery=lottery), "random")
        return kept, replace(split, lottery=lottery)
    kept = _kept(table, usable)
    split = Split.of(step, kept.rows, entry)
    if problem.time is None:
        return kept, split
    times = Timeline.of(
        kept, problem.time, lambda block, start: start + np.arange(len(block)) < split.train_rows
    )
    return kept, replace(split, timeline=times.until(math.inf))


def _by_groups_or_time(step: Fit, problem: Problem, by: str) -> tuple[Table, Split]:
    """Test other groups, or later rows, or the later rows of other groups."""
    table, side = problem.table, _usable(problem)
    if problem.groups is not None:
        lots = problem.group_lottery(step.test_fraction or DEFAULT_FRACTION, step.seed)
        side = replace(side, lottery=lots)
    if problem.time is None:
        return _sifted(step, table, side, by)
    times = Timeline.of(table, problem.time, _usable(problem))
    last = _last_training_time(step, table, times)
    kept, split = _sifted(step, table, replace(side, cut=(problem.time, last)), by)
    after, aside = timeline.written(table.columns[problem.time], last), times.rows - kept.rows
    return kept, replace(split, timeline=times.until(last), after=after, rows_aside=aside)


def _by_test_data(step: Fit, problem: Problem, test: Table) -> tuple[Table, Split]:
    """Test the rows of a table of their own. They need no time."""
    usable, labelled = _usable(problem), _usable(replace(problem, time=None))
    training = _kept(problem.table, usable).with_texts_of(test)
    kept, split = _joined(step, training, _kept(test, labelled), "test_data")
    if problem.time is None:
        return kept, split
    times, tested = (Timeline.of(each, problem.time, usable) for each in (problem.table, test))
    early = 1 - tested.share_after(times.times[-1]) if tested.rows else 0.0
    return kept, replace(split, timeline=times.until(math.inf), early_share=early)


def _sifted(step: Fit, table: Table, side: UsableRows, by: str) -> tuple[Table, Split]:
    training, test = table.sifted(side, replace(side, test=True))
    return _joined(step, training, test, by)


def _joined(step: Fit, training: Table, test: Table, by: str) -> tuple[Table, Split]:
    """Put the test rows below the training rows, unless a side is too small."""
    if by != "random" and (training.rows < 2 or not test.rows):
        raise NothingToTest(
            f"Splitting by {by} leaves {training.rows:,} rows with a target to train on, and "
            f"{test.rows:,} to test on. Check the target, or choose the test rows another way."
        )
    check_sides(training.rows, test.rows)
    kept = replace(training, segments=training.segments + test.segments)
    return kept, Split(kept.rows, test.rows, False, step.seed, by)


def _without_copies_of_tests(problem: Problem, kept: Table, split: Split) -> tuple[Table, Split]:
    """Leave out of `kept` the training rows that its test rows, which come last, repeat."""
    table, usable = problem.table, _usable(problem)
    tests = map(kept.read, cut(range(split.train_rows, split.rows), kept.chunk_rows))
    keys = np.unique(np.concatenate([row_keys(block, problem.copied) for block in tests]))
    first_test = table.rows if problem.test else table.row_of(kept, split.train_rows) or 0
    copies = CopiesOfTests(problem.copied, keys.tobytes(), first_test)
    [left] = table.sifted(replace(usable, barred=copies))
    if problem.test:
        left = replace(left, segments=left.segments + _kept(problem.test, usable).segments)
    split = replace(split, copies_of_tests=kept.rows - left.rows)
    if split.train_rows - split.copies_of_tests < max(2, split.train_rows / 10):
        return kept, replace(split, copies_stay=True)
    return left, replace(split, rows=left.rows)


def _usable(problem: Problem) -> UsableRows:
    needed = (*problem.targets, problem.weight, problem.time, *problem.given.values())
    return UsableRows(tuple(position for position in needed if position is not None))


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
            check_sides(times.rows - step.test_rows, step.test_rows)
        share = (step.test_rows or 0) / times.rows or step.test_fraction or DEFAULT_FRACTION
        return times.cut(1 - share)
    last, ends = timeline.moment(column, step.test_after), times.times[[0, -1]]
    if not ends[0] <= last < ends[1]:
        first, latest = (timeline.written(column, time) for time in ends)
        raise InputError(
            f"test_after={step.test_after} leaves no {'training' if last < ends[0] else 'test'} "
            f"rows: those with a target have {column.name!r} from {first} to {latest}. "
            "Choose a time between."
        )
    return last
