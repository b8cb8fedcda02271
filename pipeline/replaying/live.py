"""Replay rows as a program hands them over, and add classes and inputs as they turn up."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, repeat
from typing import Any

import numpy as np

from pipeline.data import unseen
from pipeline.data.column import Column
from pipeline.data.features import MOST_CATEGORIES, Feature, Features, offered, words
from pipeline.data.parsing import frames
from pipeline.data.problem import Problem
from pipeline.data.table import Table, cut
from pipeline.errors import InputError
from pipeline.model import learner_state
from pipeline.model.served import ServedLearner
from pipeline.numerics.arrays import HostArray
from pipeline.replaying import advancing, checkpoint, continuing, live_rows, timing
from pipeline.replaying.live_rows import Row, RowReader
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup
from pipeline.settings import Reading, Replay
from pipeline.stream.clock import Clock
from pipeline.stream.stream_learner import Diverged, StreamLearner
from pipeline.stream.widening import widen

# Entering rows in the ledger costs as much for one as for so many.
_UNRECORDED = 4096


@dataclass
class LiveReplay:
    """This is a replay in one process, which changes its learner in place."""

    run: ReplayRun
    reader: RowReader
    classes: list[Any] | None  # in the order of the learner's outputs, which may have spare ones
    takes_new_columns: bool = False
    # The rows and labels that the ledger has yet to hear of. All have the same columns.
    unrecorded: list[tuple[Table, HostArray]] = field(default_factory=list)

    @classmethod
    def fresh(
        cls, step: Replay, classify: bool, table: Table, target: str | None, time: str | None
    ) -> "LiveReplay":
        """Start a learner for rows like those of a table that `schema_of` gave."""
        if target is None:
            target = next(
                name for name in accumulate(repeat("_"), initial="y") if name not in table.names
            )
        columns = [*table.columns, *[Column(target)] * (target not in table.names)]
        place = [column.name for column in columns].index(target)
        columns[place] = Column(target)
        table = Table(tuple(columns))
        at = None if time is None else table.position(time, "time")
        kinds = ("date", "number") if step.duration is None else ("date",)
        if at is not None and (at == place or columns[at].kind not in kinds):
            raise InputError(f"{time!r} cannot be the time. Choose a column of dates.")
        features = Problem(table, 0, (place,), None, None).features(step.inputs, project=True)
        setup, edge = ReplaySetup(step, features, step.warm_up or 0), np.zeros(len(features))
        # A classifier starts with two outputs, before it knows their classes.
        run = ReplayRun.start(setup, (0, 1) if classify else None, at is not None, edge, edge)
        reader = RowReader(table.columns, place, features, at, None)
        return cls(run, reader, [] if classify else None)

    def answers(self, given: Any) -> tuple[HostArray, list[str]]:
        """Answer each row as if it came next, and list the categories that are new.

        The answers are values or probabilities (rows, outputs), and NaN before any label.
        """
        self.check_sound()
        run, reader = self.run, self.reader
        assert isinstance(run.learner, StreamLearner)
        if run.setup.step.duration is None and reader.time is not None:
            reader = reader.without_time
        table, features = reader.read(given), reader.features
        known, new = [], []
        if not reader.is_familiar(table):
            known = unseen.known_categories(features, run.state.scaling.offset)
            new = unseen.names(features.category_levels, table)
        served = (
            features.reading(table.columns),
            known,
            run.learner,
            run.state,
            run.clock or Clock(),
            reader.time,
        )
        answers = ServedLearner(*served).answers(np.asarray(table.held))
        if self.classes is not None:
            answers = np.where(answers.any(axis=1, keepdims=True), answers, np.nan)
            answers = answers[:, : len(self.classes)]
        return answers, new

    def learn(self, given: Any, labels: Sequence[Any]) -> None:
        """Predict, score and then learn each row. Bad input is refused before anything changes."""
        self.check_sound()
        reader, classes = self.reader, self.classes
        labels = live_rows.present(labels, reader.missing)
        if classes is None:
            y = live_rows.values_of(labels)
        else:
            y, classes = live_rows.positions_of(labels, classes, reader.columns[reader.target])
        if self.takes_new_columns and isinstance(given, dict):
            reader = _with_new_columns(reader, given)
        table = reader.read(given)
        if table.rows != len(y):
            raise InputError(f"There are {table.rows:,} rows and {len(y):,} labels. Pair them.")
        self._check_times(table)
        is_usual = reader is self.reader and reader.is_familiar(table)
        if not is_usual:
            self.record()
            self._take_features(_with_new_features(reader, table))
        self._take_classes(classes)
        self._advance(table, y)
        self.unrecorded.append((table, y))
        if not is_usual or len(self.unrecorded) >= _UNRECORDED:
            self.record()

    def record(self) -> None:
        """Enter the newest rows in the ledger, so that a later replay does not learn them twice."""
        if not self.unrecorded:
            return
        tables, labels = zip(*self.unrecorded, strict=True)
        block, y = np.concatenate([table.held for table in tables]), np.concatenate(labels)
        problem = Problem(tables[0], len(y), (self.reader.target,), None, self.labels())
        marks = continuing.marks(problem, self.reader.features, block, y)
        self.run, self.unrecorded = replace(self.run, ledger=self.run.ledger.including(marks)), []

    def labels(self) -> tuple[Any, ...] | None:
        """Give the classes as a file's would be read, in which 1.0 is the whole number 1."""
        if self.classes is None:
            return None
        whole = all(type(c) in (int, float) and c == int(c) for c in self.classes)
        return tuple(map(int, self.classes) if whole else self.classes)

    def rebuilt(self, known: Sequence[Any], classes: Sequence[Any]) -> ReplayRun:
        """Copy the run, whose outputs stand for the `known` classes, for more or reordered ones."""
        stored = checkpoint.leaves_of(self.run), learner_state.head_names(self.run.state)
        return checkpoint.rebuilt(self.run.setup, *stored, tuple(known), tuple(classes))

    def check_sound(self) -> None:
        """Refuse to go on after a divergence, which has spoilt the learner."""
        if self.run.diverged_at:
            raise Diverged(self.run.diverged_at)

    def _advance(self, table: Table, y: HostArray) -> None:
        setup, block = self.run.setup, np.asarray(table.held)
        if setup.features.texts:
            setup = replace(setup, features=setup.features.reading(table.columns))
        for rows in cut(range(len(y)), max(1, advancing.READ_CELLS // len(setup.features))):
            some = slice(rows.start, rows.stop)
            batch = advancing.RowBatch.of([setup], block[some], y[some], self.reader.time)
            (self.run,) = advancing.learn_all([self.run], batch, gpu=False)
            self.check_sound()

    def _check_times(self, table: Table) -> None:
        if (time := self.reader.time) is None or not self.run.clock:
            return
        column, times = self.reader.columns[time], np.asarray(table.held)[:, time]
        if self.run.setup.step.duration is not None and np.isnan(times).any():
            raise InputError(f"A row has no {column.name!r}, so its label is never due. Fill it.")
        message = (
            "In row {row:,} of the stream, {name!r} goes back from {latest} to {time}. "
            "Give the rows in time order."
        )
        timing.in_order(column, self.run.clock.latest, times, self.run.tally.rows, message)

    def _take_classes(self, classes: list[Any] | None) -> None:
        outputs = len(self.run.tally.arrived)
        if classes and len(classes) > outputs:
            self.run = self.rebuilt(range(outputs), range(len(classes)))
        self.classes = classes

    def _take_features(self, reader: RowReader) -> None:
        setup = self.run.setup
        if more := len(reader.features) - len(setup.features):
            widen(setup.step, self.run.state, more)
            setup = replace(setup, features=reader.features)
            self.run, self.reader = replace(self.run, setup=setup), reader


def schema_of(given: Any) -> Table:
    """Read a table, or a dictionary's values that are not gaps, to see what columns there are."""
    if not isinstance(given, dict):
        return _judged(frames.table(given, Reading()))
    table = frames.table(live_rows.frame(given), Reading()) if given else Table(())
    return _judged(Table(tuple(column for column in table.columns if not column.gaps)))


def _with_new_columns(reader: RowReader, row: Row) -> RowReader:
    others = {name: value for name, value in reader.others(row).items() if value is not None}
    new = [column for column in schema_of(others).columns if column.kind != "ignored"]
    listed = [feature for column in new for feature in (*offered(column), *words(column))]
    return _with_features(reader, listed, new)


def _judged(table: Table) -> Table:
    """Judge the columns, and then forget their sentences, which a pickle would give away."""
    own = table.judged().columns
    kept = (replace(c, levels=None, lexicon=None) if c.is_prose else c for c in own)
    return replace(table, columns=tuple(kept))


def _with_new_features(reader: RowReader, table: Table) -> RowReader:
    """Add a feature for each new category, while there is room, and for a column's first gaps."""
    features, new = reader.features, []
    for place in dict.fromkeys(features.column.tolist()):
        own, column = features[features.column == place], reader.columns[place]
        met = replace(table.columns[place], name=column.name)
        is_prose = "words" in own.parts and "category" not in own.parts
        if column.text and met.levels and not is_prose:
            codes = set(own.code[own.parts == "category"].tolist())
            unknown = [word for word in met.categories() if column.code(word) not in codes]
            new += [(column.name, "category", w) for w in unknown[: MOST_CATEGORIES - len(codes)]]
        if met.gaps and "missing" not in own.parts:
            new.append((column.name, "missing", ""))
    return _with_features(reader, new)


def _with_features(
    reader: RowReader, new: Sequence[Feature], more: Sequence[Column] = ()
) -> RowReader:
    if not new:
        return reader
    columns = (*reader.columns, *more)
    features = Features.bound([*reader.features, *new], columns)
    return replace(reader, columns=columns, features=features)
