"""Learn a stream whose labels arrive after a duration, so any number may come between two rows.

The heads work in *turns*: they answer a row, and then learn a label. A row's turn brings the first
label that is due before the next row, and each further one gets a turn with a blank row. So the
newest row's turn stays open until the next row's time is known. With evenly spaced times, the turns
are the rows of a replay whose delay is a number.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream.codes import TargetCodes
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.stream_learner import Diverged, Due, LearnerState, RowAnswers, StreamLearner
from pipeline.stream.tile import LONGEST

_BLANK = -1  # in place of a waiting row's position


@dataclass
class TimedState(LearnerState):
    """This is the state of a learner whose delay is a duration.

    `past` has what the last turns taught, and then the rows that are `waiting` for their labels.
    The heads' `pending` has the opinions on those rows, in their order.
    """

    turns: int = 0
    waiting: int = 0


def learner_for(step: Replay, classes: int | None) -> StreamLearner:
    """Make the built-in learner for this step's kind of delay."""
    return (StreamLearner if step.duration is None else TimedLearner)(step, classes)


@dataclass(frozen=True)
class TimedLearner(StreamLearner):
    """This learner takes the labels that are `due` before each row. Without that, none arrives."""

    def start(self, low: HostArray, high: HostArray) -> TimedState:
        state = TimedState(**vars(super().start(low, high)))
        state.heads.judge.pending = state.heads.judge.pending[:0]
        return state

    @np.errstate(over="ignore", invalid="ignore")  # the heads notice, and name the row
    def advance(
        self, state: LearnerState, x: HostArray, y: HostArray, due: Due = None
    ) -> RowAnswers:
        assert isinstance(state, TimedState)
        due, first = np.zeros(len(x), int) if due is None else due, state.waiting - 1
        z = state.scaling.advance(self.step, x, state.rows)
        _join(state, state.waiting, z, state.codes.encode(y))
        state.rows += len(x)
        # Each new row closes the turn of the row before it, which the stream's first lacks.
        before, arriving = first + np.arange(len(x)), np.diff(due, prepend=0)
        asked, taught = _turns(before[before >= 0], arriving[before >= 0])
        closed = self._take(state, asked, taught)
        newest = self._answer(state, z[-1:])
        pairs = zip(closed, newest, strict=True)
        return RowAnswers.decoded(state, *(np.concatenate([a[asked > first], b]) for a, b in pairs))

    @np.errstate(over="ignore", invalid="ignore")
    def ask(self, state: LearnerState, x: HostArray, due: Due = None) -> RowAnswers:
        """Predict each row as if it came next, after so many of the waiting labels."""
        assert isinstance(state, TimedState)
        due, arrived = np.zeros(len(x), int) if due is None else due, 0
        guesses, outputs = self._unanswered(len(x))
        for count in np.unique(due).tolist():
            if not arrived:
                later = state.copy()
            closing = _BLANK if arrived else later.waiting - 1
            if later.waiting:
                self._take(later, *_turns(np.array([closing]), np.array([count - arrived])))
            arrived, rows = count, np.flatnonzero(due == count)
            for some in np.split(rows, range(LONGEST, len(rows), LONGEST)):
                z = state.scaling.ask(self.step, x[some], state.rows)
                guesses[some], outputs[some] = self._answer(later, z)
        return RowAnswers.decoded(state, guesses, outputs)

    def catch_up(self, state: LearnerState, x: HostArray, y: HostArray) -> None:
        """Learn labels that came late, at once. They pass those that are waiting."""
        assert isinstance(state, TimedState)
        before, rows = state.copy(), np.arange(len(x))
        _join(state, 0, before.scaling.advance(self.step, x, state.rows), state.codes.encode(y))
        self._take(state, rows, rows)
        if isinstance(state.heads, HeadBank) and isinstance(before.heads, HeadBank):
            state.heads.contest.led = before.heads.contest.led

    def restarted(self, state: LearnerState, codes: TargetCodes) -> LearnerState:
        fresh = super().restarted(state, codes)
        assert isinstance(state, TimedState)
        assert isinstance(fresh, TimedState)
        fresh.turns, fresh.waiting = state.turns, state.waiting
        fresh.past_labels = np.full(len(state.past), np.nan)
        fresh.heads.judge.pending = np.zeros((state.waiting, *fresh.heads.judge.pending.shape[1:]))
        return fresh

    @cached_property
    def _delayed(self) -> Replay:
        """These settings tell the heads that a turn's two rows may differ."""
        return replace(self.step, delay=2)

    def _take(
        self, state: TimedState, asked: HostArray, taught: HostArray
    ) -> tuple[HostArray, HostArray]:
        """Take turns, whose rows are positions among the waiting ones, and give their answers."""
        kept, turns, first = len(state.past) - state.waiting, len(asked), state.turns
        rows, judge = _with_blank(state.past[kept:], 0), state.heads.judge
        judge.pending = _with_blank(judge.pending, 0)
        labels = _with_blank(state.past_labels[kept:], np.nan)
        guesses, outputs = self._unanswered(turns)
        questions = self._laid_out(state, kept, first, rows[asked], guesses)
        lessons = self._laid_out(state, kept, first, rows[taught], labels[taught])
        reached = state.rows - state.waiting + 1 + np.maximum.accumulate(asked)
        for ask, tile in zip(*(self._tiles(state, f) for f in (questions, lessons)), strict=True):
            now = tile.fresh_rows(first)
            places = asked[now], taught[now]
            tile = replace(tile, asked=ask.asked, asked_inputs=ask.asked_inputs, places=places)
            state.heads.advance(self._delayed, tile, guesses[now], outputs[now])
            if (lost := np.isinf(guesses[now])).any():
                raise Diverged(int(reached[now][lost.argmax()]))
            reviews = len(state.changes)
            self.reach(state, lessons, first + now.stop)
            state.changes[reviews:, 0] = reached[now.stop - 1]
        arrived, history = np.count_nonzero(taught != _BLANK), slice(turns, turns + kept)
        state.past = np.concatenate([lessons.z[history], rows[arrived:_BLANK]])
        state.past_labels = np.concatenate([lessons.labels[history], labels[arrived:_BLANK]])
        judge.pending = judge.pending[arrived:_BLANK]
        state.turns, state.waiting = first + turns, state.waiting - int(arrived)
        return guesses, outputs

    def _answer(self, state: TimedState, z: HostArray) -> tuple[HostArray, HostArray]:
        """Answer scaled rows as the next turn would, and change nothing."""
        guesses, outputs = self._unanswered(len(z))
        judge, kept = state.heads.judge, len(state.past) - state.waiting
        opinions, judge.pending = judge.pending, np.zeros((1, *judge.pending.shape[1:]))
        for tile in self._tiles(state, self._laid_out(state, kept, state.turns, z, guesses)):
            rows = tile.fresh_rows(state.turns)
            state.heads.ask(self._delayed, tile, guesses[rows], outputs[rows])
        judge.pending = opinions
        if np.isinf(guesses).any():
            raise Diverged(state.rows)
        return guesses, outputs


def _turns(rows: HostArray, arriving: HostArray) -> tuple[HostArray, HostArray]:
    """List the rows that are asked and taught in turn, if so many labels follow each of `rows`."""
    counts = np.maximum(arriving, 1)
    asked, taught = np.full((2, counts.sum()), _BLANK)
    asked[counts.cumsum() - counts] = rows
    taught[np.repeat(arriving > 0, counts)] = np.arange(arriving.sum())
    return asked, taught


def _join(state: TimedState, place: int, z: HostArray, labels: HostArray) -> None:
    """Put scaled rows and their codes among the waiting ones."""
    at = np.full(len(z), len(state.past) - state.waiting + place)
    state.past = np.insert(state.past, at, z, axis=0)
    state.past_labels = np.insert(state.past_labels, at, labels)
    judge = state.heads.judge
    judge.pending = np.insert(judge.pending, np.full(len(z), place), 0, axis=0)
    state.waiting += len(z)


def _with_blank(rows: HostArray, value: float) -> HostArray:
    return np.concatenate([rows, np.full((1, *rows.shape[1:]), value, rows.dtype)])
