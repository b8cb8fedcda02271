"""Pose what to learn from a table: which target, which task and which inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.data import earlier_rows, features, words
from pipeline.data.classes import Classes, classes_of, described_kind, positive_among
from pipeline.data.column import FEWEST_NAMED, MAX_CATEGORIES, Column, Form
from pipeline.data.features import Features
from pipeline.data.history.lags import Lags
from pipeline.data.judging import target_guesses
from pipeline.data.splitting.lottery import GroupLottery
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.settings import Data


@dataclass(frozen=True)
class WildTargets:
    """A target is wild unless it lies between `low` and `high`. The note names those rows."""

    position: int
    low: float
    high: float
    note: str


@dataclass(frozen=True)
class Problem:
    """A problem is a table with the positions of its targets, weight, groups and time."""

    table: Table
    rows: int  # the first so many of the table's
    targets: tuple[int, ...]
    weight: int | None
    classes: Classes
    groups: int | None = None
    test: Table | None = None  # from a file of its own
    wild: tuple[WildTargets, ...] = field(default=(), kw_only=True)
    positive: int = 1  # the position of that class, if there are two
    time: int | None = None
    copied: tuple[int, ...] = ()  # the inputs, if some rows are copies of others
    time_is_auto: bool = field(default=False, kw_only=True)  # so each fit looks for one
    series: tuple[int, ...] = ()  # the columns that tell one time series from another
    lags: Lags | None = None  # if its tables end with their columns
    exposure: int | None = field(default=None, kw_only=True)
    offset: int | None = field(default=None, kw_only=True)
    levels: tuple[float, ...] = field(default=(), kw_only=True)  # if several quantiles are wanted

    @classmethod
    def posed(
        cls, table: Table, data: Data, earlier: Sequence[Classes] = (), test: Table | None = None
    ) -> "Problem":
        """Pose the problem. `earlier` has the classes, or None, of each learner that goes on."""
        if (data.rows or 0) > table.rows:
            raise InputError(f"rows is {data.rows:,}, but the data has {table.rows:,}. Lower it.")
        targets = target_positions(table, data)
        if len(targets) > 1 and data.task == "classification":
            raise InputError("Several targets are for regression. Classify one target at a time.")
        task = "regression" if len(targets) > 1 else data.task
        columns = [table.columns[target] for target in targets]
        if earlier:
            classes = earlier_rows.classes_as_before(columns[0], task, earlier)
        else:
            task = target_guesses.task_of(table, targets[0]) if task == "auto" else task
            classes, *_ = (classes_of(column, task) for column in columns)
        if test and classes:
            classes = classes_of(columns[0] + test.columns[targets[0]], "classification")
        return cls.of(table, data, targets, classes, test)

    @classmethod
    def of(
        cls,
        table: Table,
        data: Data,
        targets: tuple[int, ...],
        classes: Classes,
        test: Table | None = None,
    ) -> "Problem":
        """Pose the problem whose targets and classes are settled."""
        weight = _beside(table, data.weight, "weight", targets, ("number",))
        groups = _beside(table, data.groups, "groups", targets, ())
        time = _beside(table, data.named_time, "time", targets, ("date", "number"))
        coded = [*(targets if classes else ()), *([] if groups is None else [groups])]
        table, test = table.coded(coded), test and test.coded(coded)
        rows, positive = data.rows or table.rows, positive_among(classes, data.positive)
        exposure = _beside(table, data.exposure, "exposure", targets, ("number",))
        offset = _beside(table, data.offset, "offset", targets, ("number",))
        problem = cls(table, rows, targets, weight, classes, groups, test, positive, time)
        problem = replace(problem, exposure=exposure, offset=offset)
        series = _series(table, data.series, targets, time)
        return replace(problem, time_is_auto=data.time == "auto", series=series)

    def at(self, levels: tuple[float, ...]) -> "Problem":
        """Give the target an output for each of these quantiles' levels, if they are several."""
        if levels[1:] and self.targets[1:]:
            raise InputError("Several quantiles are for one target. Fit one target at a time.")
        return replace(self, levels=levels) if levels[1:] else self

    def in_segments(self) -> "Problem":
        """Give the problem whose tables can be split, even if they are held in memory."""
        test = self.test and self.test.in_segments()
        return replace(self, table=self.table.in_segments(), test=test)

    @property
    def given(self) -> dict[str, int]:
        """The positions of the columns that enter the scores as they are, by their use."""
        uses = {"exposure": self.exposure, "offset": self.offset}
        return {use: position for use, position in uses.items() if position is not None}

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def class_count(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @property
    def named_positive(self) -> dict[str, Any]:
        """The attribute that gives a stored step's positive class, if there are two classes."""
        labels = self.classes or ()
        return {"positive": labels[self.positive]} if len(labels) == 2 else {}

    @property
    def outputs(self) -> int:
        return len(self.levels or self.targets) if self.classes is None else len(self.classes)

    @property
    def output_labels(self) -> HostArray:
        """The classes, or the quantiles' levels as text, or the targets' names."""
        return words.labels(self.classes or [*map(str, self.levels)] or self.target_names)

    @property
    def target_names(self) -> list[str]:
        return [self.table.columns[target].name for target in self.targets]

    @property
    def grouping(self) -> tuple[int, ...]:
        """The columns in which rows agree that no split may separate."""
        return self.copied if self.groups is None else (self.groups,)

    def group_lottery(self, fraction: float, seed: int) -> GroupLottery:
        """Make the lottery that draws this share of the groups, or else of the distinct rows."""
        if self.groups is None:
            return GroupLottery(self.copied, seed, fraction)
        return GroupLottery.share(fraction, self.table.columns[self.groups], self.groups, seed)

    def used_as(self, *uses: str) -> list[int]:
        """List the positions of the columns whose `use` is one of these."""
        return [i for i in range(len(self.table.columns)) if self.use(i) in uses]

    def use(self, position: int) -> str:
        """Say what becomes of a column, unless a step lists its own inputs."""
        column = self.table.columns[position]
        if position in self.targets:
            return "target"
        for use, own in {"weight": self.weight, "groups": self.groups, **self.given}.items():
            if position == own:
                return use
        if column.identifier:
            return "text" if column.worded else "identifier"
        if column.kind == "ignored" or (column.role == "coordinate" and not column.stated):
            return "ignored"
        return "empty" if column.levels == {} else "input"

    def inputs(self, chosen: Sequence[str | int] | None = None) -> list[int]:
        """List the positions of the chosen columns, or of all that can serve."""
        if chosen is None:
            positions = self.used_as("input", "text")
        else:
            positions = list(dict.fromkeys(self.table.position(c, "inputs") for c in chosen))
            positions += self.lags.inputs if self.lags else ()
        if leaked := [position for position in positions if position in self.targets]:
            raise InputError(
                f"The inputs include the target {self.table.columns[leaked[0]].name!r}. "
                "Remove it from them, or choose another --target."
            )
        if uses := [use for use, position in self.given.items() if position in positions]:
            raise InputError(
                f"The inputs include the {uses[0]} {self.table.names[self.given[uses[0]]]!r}. "
                "Remove it from them, or add a copy of that column."
            )
        if not positions:
            raise InputError(
                f"There is no input beside the target {self.target_names[0]!r}: any other columns "
                "are empty, ignored or identifiers. Check what separates them, or add --read "
                "delimiter=MARK or --read categories=NAME."
            )
        for column in (self.table.columns[position] for position in positions):
            lacks_levels = not column.levels if column.text else column.levels == {}
            if column.kind == "ignored" or (lacks_levels and not column.is_prose):
                raise InputError(
                    f"{column.name!r} cannot be an input: it is ignored, empty or an identifier, "
                    f"or has more than {MAX_CATEGORIES:,} categories. Leave it out."
                )
        return positions

    def without_wild(self) -> "Problem":
        """Give the problem whose wild targets read as missing."""
        table, test = self.table, self.test
        for wild in self.wild:
            bounds = wild.position, wild.low, wild.high
            table, test = table.blanked(*bounds), test and test.blanked(*bounds)
        return replace(self, table=table, test=test)

    def repeating_identifiers(self) -> list[int]:
        """Find the text columns with too many values for a dense layer, but which grids can use."""
        columns, rows = self.table.columns, self.table.rows
        return [i for i in self.used_as("identifier", "text") if columns[i].repeats(rows)]

    def texts(self, chosen: Sequence[str | int] | None = None) -> tuple[int, ...]:
        """List the positions of the inputs whose words can be learned."""
        return tuple(p for p in self.inputs(chosen) if self.table.columns[p].worded)

    def features(
        self, chosen: Sequence[str | int] | None = None, noise: int = 0, project: bool = False
    ) -> Features:
        """List the inputs' features, then `noise` more for columns that the reader adds.

        A learner that has no term for text can `project` its words onto some further features.
        """
        added = noise_columns(noise)
        columns = [*(self.table.columns[position] for position in self.inputs(chosen)), *added]
        listed = [feature for column in columns for feature in features.offered(column)]
        listed += [feature for column in columns if project for feature in features.words(column)]
        if not listed and (project or not self.texts(chosen)):
            raise InputError(
                f"No input has a category with {FEWEST_NAMED} rows or more, and rarer text is not "
                "stored in a model. Add another input, or more rows."
            )
        return Features.bound(listed, [*self.table.columns, *added])

    def weights(self, block: Array) -> Array:
        if self.weight is None:
            return namespace(block).ones(len(block))
        return weights_in(block, self.table.columns, self.weight)

    def labels(self, block: Array) -> Array:
        """Give each row's position in `classes`, or its target value, or NaN if it has none."""
        values, column = block[:, self.targets[0]], self.table.columns[self.targets[0]]
        if self.classes is None or column.levels == {}:
            return values.copy()
        xp = namespace(block)
        codes = np.array([column.held_as(label) for label in self.classes])
        order, missing = codes.argsort(), xp.isnan(values)
        places = xp.searchsorted(xp.asarray(codes[order]), xp.where(missing, codes.min(), values))
        return xp.where(missing, values, xp.asarray(order)[places])


def weights_in(block: Array, columns: Sequence[Form], position: int) -> Array:
    """Copy a block's column of weights, and refuse a negative one."""
    weights = block[:, position].copy()
    if len(negative := weights[weights < 0]):
        raise InputError(
            f"The weight column {columns[position].name!r} holds {float(negative.min()):g}. "
            "Make every weight 0 or more."
        )
    return weights


def noise_columns(count: int) -> list[Column]:
    return [Column(f"noise {i + 1}") for i in range(count)]


def target_positions(table: Table, data: Data) -> tuple[int, ...]:
    """Find the columns that `data` names as targets, or else the table's last."""
    if data.target is None:
        return (target_guesses.default_target(table),)
    listed = [data.target] if isinstance(data.target, str | int) else data.target
    return tuple(dict.fromkeys(table.position(name, "--target") for name in listed))


def _series(
    table: Table,
    wanted: str | int | Sequence[str | int] | None,
    targets: Sequence[int],
    time: int | None,
) -> tuple[int, ...]:
    if wanted is None:
        return ()
    if isinstance(wanted, str) and words.find(table.names, wanted) is None:
        wanted = wanted.split(",")
    listed = [wanted] if isinstance(wanted, str | int) else wanted
    positions = tuple(dict.fromkeys(table.position(name, "series") for name in listed))
    for position in positions:
        _beside(table, name := table.names[position], "series", targets, ())
        if position == time:
            raise InputError(f"{name!r} is the time, so it cannot be in series. Leave it out.")
        if table.columns[position].long:
            raise InputError(
                f"The numbers in {name!r} have too many digits to tell series apart. "
                f"Add --read categories={name}."
            )
    return positions


def _beside(
    table: Table,
    wanted: str | int | None,
    setting: str,
    targets: Sequence[int],
    kinds: Sequence[str],
) -> int | None:
    if wanted is None:
        return None
    position = table.position(wanted, setting)
    column = table.columns[position]
    if position in targets or column.kind == "ignored" or (kinds and column.kind not in kinds):
        what = "the target" if position in targets else described_kind(column.kind)
        raise InputError(
            f"{column.name!r} is {what}, "
            f"so it cannot be the {setting}. Choose another {setting}, or another --target."
        )
    return position
