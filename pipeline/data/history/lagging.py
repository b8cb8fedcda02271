"""Add the columns of lags to a table: to that of a fit, or to new rows for a stored model."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pipeline.data.cache import cached, shards
from pipeline.data.cache.cached import EntryContents
from pipeline.data.column import Column
from pipeline.data.history.known import Disagreement, KnownValues
from pipeline.data.history.lags import Lags, SourceColumns
from pipeline.data.history.spacing import Spacing
from pipeline.data.problem import Problem
from pipeline.data.splitting import timeline
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.extremes import OPEN
from pipeline.settings import Fit
from pipeline.settings.distances import Distance
from pipeline.system.storage import Place


@dataclass(frozen=True, eq=False)
class History:
    """A history is a model's lags, with the latest targets of each series that they can need."""

    lags: Lags
    points: HostArray
    values: HostArray  # points × targets. NaN where a row had none

    @classmethod
    def after(cls, problem: Problem, earlier: "History | None" = None) -> "History":
        """Keep what the rows that follow a lagged problem's, and any earlier ones, will need."""
        lags = problem.lags
        assert lags
        return cls(lags, *lags.tail(_known(lags.source, _tables(problem), earlier)))

    def filled(self, table: Table) -> Table:
        """Fill in the lags of new rows, from this history and from their own targets."""
        return self.continued(table, None)[0]

    def continued(self, table: Table, test: Table | None) -> tuple[Table, Table | None]:
        """Fill in the lags of further rows, and of any test rows that go with them."""
        known = _known(self.lags.source, tables := [table, *filter(None, [test])], self)
        digest = hashlib.sha256(self.points.tobytes() + self.values.tobytes()).hexdigest()
        filled = partial(_with_lags, self.lags, known, history=[digest, *map(_identity, tables)])
        return filled(table), test and filled(test)


def lagged(step: Fit, problem: Problem) -> Problem:
    """Give the problem whose tables also have the step's lags, if it has any."""
    if step.lags is None:
        return problem
    assert problem.time is not None
    if problem.classes:
        raise InputError(
            f"lags are for regression, and {problem.target_names[0]!r} is read as classes. "
            "If it holds amounts, set task=regression. Or else leave out lags."
        )
    bounds = {wild.position: (wild.low, wild.high) for wild in reversed(problem.wild)}
    own = tuple(bounds.get(target, OPEN) for target in problem.targets)
    source = SourceColumns(problem.time, problem.series, problem.targets, own)
    problem = replace(problem, table=problem.table.head(problem.rows))
    known = _known(source, tables := _tables(problem))
    lags = _settled(step, source, problem.table, known)
    if taken := {form.name for form in lags.forms(problem.table.names)} & {*problem.table.names}:
        raise InputError(f"The table has a column {min(taken)!r}, as a lag would. Rename it.")
    table, *test = (_with_lags(lags, known, each, [*map(_identity, tables)]) for each in tables)
    return replace(problem, table=table, test=test[0] if test else None, lags=lags)


def _settled(step: Fit, source: SourceColumns, table: Table, known: KnownValues) -> Lags:
    """Check the lags and the horizon that a step names, and choose what it leaves open."""
    spacing = Spacing.of(known, table.columns[source.time].kind == "date")
    given = [Distance.of(lag, "lags") for lag in step.lags] if isinstance(step.lags, tuple) else []
    horizon = None if step.horizon == "auto" else Distance.of(step.horizon, "horizon")
    counted = given and all(lag.unit == "rows" for lag in given)
    if spacing.dated and str(step.horizon).strip().isdecimal() and not counted:
        raise InputError(
            f"horizon={step.horizon} has no unit, and {table.names[source.time]!r} holds dates. "
            f"Write one, as in {step.horizon}h, {step.horizon}d or {step.horizon}rows."
        )
    if horizon:
        spacing.check(horizon, "horizon")
    each = spacing.listed(given, horizon) if given else spacing.chosen(horizon or spacing.step)
    horizon = horizon or each[0].back
    used = [horizon, *(distance for lag in each for distance in (lag.back, lag.window))]
    counts = sorted({int(one.count) for one in used if one and one.unit == "rows"})
    reach = {count: spacing.reach(count) for count in counts}
    return Lags(source, len(table.columns), tuple(each), horizon, spacing.gap, reach)


def _tables(problem: Problem) -> list[Table]:
    return [problem.table, *([problem.test] if problem.test else [])]


def _known(
    source: SourceColumns, tables: Sequence[Table], earlier: History | None = None
) -> KnownValues:
    """Sort the targets of some tables, which outrank those of an earlier history."""

    def observations() -> Iterator[tuple[HostArray, HostArray]]:
        for _, block in (chunk for table in tables for chunk in table.chunks()):
            yield source.points(block), source.values(block)

    rows = sum(table.rows for table in tables) + (len(earlier.points) if earlier else 0)
    stored = [lambda: [(earlier.points, earlier.values)]] if earlier else []
    try:
        return KnownValues.of(rows, len(source.targets), *stored, observations)
    except Disagreement as found:
        column = tables[0].columns[source.time]
        texts = [c.name for c in tables[0].columns if c.text]
        cure = "Add to series" if source.series else f"Set series={[*texts, 'COLUMN'][0]}, or to"
        raise InputError(
            f"The time {timeline.written(column, found.point.imag)} in {column.name!r} is repeated "
            f"within a series, with different targets. {cure} whichever columns tell such rows "
            "apart. Or else merge them into one row."
        ) from None


def _with_lags(lags: Lags, known: KnownValues, table: Table, history: object) -> Table:
    """Write the lags beside a table's rows: in memory, or as an entry of the cache that has them.

    `history` tells these `known` values from any others.
    """
    columns = [Column(**vars(form)) for form in lags.forms(table.names)]

    def blocks() -> Iterator[HostArray]:
        for _, block in table.chunks():
            made = lags.of(known, lags.source.points(block))
            for place, values in enumerate(made.T):
                columns[place] += _tallied(columns[place], values)
            yield made

    def write() -> EntryContents:
        return cached.piece(entry, "lags", written, "the lags")

    def written(path: Place) -> EntryContents:
        columns[:] = [Column(**vars(column.form)) for column in columns]
        return EntryContents([shards.write(path, blocks(), len(columns), False)], columns)

    if not table.segments:
        made = np.concatenate([np.zeros((0, len(columns))), *blocks()])
        return table.with_columns(lags.first, columns, made)
    folder = table.segments[0].shard.path.parent.parent
    entry = folder / cached.named((lags, _identity(table), history))
    contents = cached.opened(entry) or cached.filled(entry, write)
    return table.with_columns(lags.first, contents.columns, contents.shards[0])


def _identity(table: Table) -> object:
    return [(each.shard.path.name, each.span, each.coded) for each in table.segments]


def _tallied(column: Column, values: HostArray) -> Column:
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    return replace(column, gaps=int(np.isnan(values).sum()), low=float(low), high=float(high))
