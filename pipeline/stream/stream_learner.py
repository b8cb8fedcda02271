"""Predict each row and then learn its label, in batches whose size changes nothing."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.errors import JobError
from pipeline.hidden.draw import blind_layer, rbf_over
from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.settings import Replay
from pipeline.stream import growth
from pipeline.stream.codes import ClassCodes, TargetCodes
from pipeline.stream.heads import online_grids
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.heads.poster import PosterHead
from pipeline.stream.scaling import Scaling
from pipeline.stream.tile import LONGEST, SHORT_UNTIL, SHORTEST, HiddenBuffer, Tile, usual_rows

# Under a delay in time, how many labels have arrived before each row, oldest first. Else None.
Due = HostArray | None


class Diverged(JobError):
    """A learner's outputs ran away at this row of the stream, counting from 1."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row

    def __str__(self) -> str:
        return (
            f"The replay diverged at row {self.row:,}. Lower rate or momentum, or use "
            "learner=auto with scaling=running."
        )


@dataclass(frozen=True)
class RowAnswers:
    """A learner gave these predictions (rows,) and probabilities (rows, classes)."""

    predictions: HostArray  # a class's position or a value, and NaN where there is none
    probabilities: HostArray | None

    @classmethod
    def decoded(cls, state: "LearnerState", guesses: HostArray, outputs: HostArray) -> Self:
        """Turn what the heads gave for these rows from codes into classes or values."""
        shares = state.codes.by_class(outputs) if isinstance(state.codes, ClassCodes) else None
        return cls(state.codes.decode(guesses), shares)


@dataclass
class LearnerState:
    """This is all that a learner has learned. Its fields are stored by name."""

    rows: int
    # The inputs' range, where the settings need it.
    low: HostArray
    high: HostArray
    scaling: Scaling
    codes: ClassCodes | TargetCodes
    seen: int
    layer: Layer
    heads: HeadBank | PosterHead
    # The last scaled rows and their codes: those whose labels are still to come, and before them
    # those that the current tile, or a review of the layer, looks back on.
    past: HostArray
    past_labels: HostArray
    # A row for each change of the layer: rows seen, neurons added, neurons pruned.
    changes: HostArray

    def copy(self) -> Self:
        state = deepcopy(self)
        state.heads.align()
        return state

    def move_past(self, feed: "ScaledRows") -> None:
        """Take up what a feed leaves behind, once the heads have learned its rows."""
        kept = slice(len(feed.rows), len(feed.rows) + len(self.past))
        self.rows, self.scaling, self.codes = feed.rows.stop, feed.scaling, feed.codes
        self.past, self.past_labels = feed.z[kept].copy(), feed.labels[kept].copy()


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """These scaled rows and label codes feed the heads, and are ready to be cut into tiles.

    The arrays start with the rows that the state kept, and end with a tile's worth of blanks.
    """

    rows: range  # of the stream
    origin: int  # where row 0 of the stream would be in the arrays
    z: HostArray
    labels: HostArray
    seen: HostArray  # how many outputs take part before each label
    # As they are after the run.
    scaling: Scaling
    codes: ClassCodes | TargetCodes


@dataclass(frozen=True)
class StreamLearner:
    """A learner is a random layer with heads that learn online. What changes is in its state."""

    step: Replay
    classes: int | None

    def start(self, low: HostArray, high: HostArray) -> LearnerState:
        """Make the state before any row, for inputs that range from low to high, each (inputs,)."""
        step, outputs = self.step, self.classes or 1
        scaling = Scaling.start(step, low, high)
        layer = _draw(step, scaling, low, high)
        heads = (
            HeadBank.start(step, len(low), layer.width, outputs)
            if step.learner == "auto"
            else PosterHead.start(step, layer.width, outputs)
        )
        kept = step.lag + (growth.WINDOW if step.max_neurons else LONGEST)
        columns = len(low) * (2 if layer.kind.with_running_mean else 1)
        codes = ClassCodes(np.zeros(0, int)) if self.classes else TargetCodes()
        past = np.zeros((kept, columns), step.precision), np.full(kept, np.nan)
        return LearnerState(
            0, low, high, scaling, codes, 0, layer, heads, *past, np.zeros((0, 3), int)
        )

    @np.errstate(over="ignore", invalid="ignore")  # the heads notice, and name the row
    def advance(
        self, state: LearnerState, x: HostArray, y: HostArray, due: Due = None
    ) -> RowAnswers:
        """Predict and then learn each row of x (rows, inputs), with labels y (rows,).

        A label is a class's position or a value, and NaN if it is missing. This changes `state`,
        and an error spoils it.
        """
        feed = self.feed(state, x, y)
        guesses, outputs = self._unanswered(len(x))
        for tile in self._tiles(state, feed):
            rows = tile.fresh_rows(state.rows)
            state.heads.advance(self.step, tile, guesses[rows], outputs[rows])
            if guesses[rows.stop - 1] == np.inf:
                break
            self.reach(state, feed, tile.first + tile.fresh.stop)
        return self.close(state, feed, guesses, outputs)

    @np.errstate(over="ignore", invalid="ignore")
    def ask(self, state: LearnerState, x: HostArray, due: Due = None) -> RowAnswers:
        """Predict each row of x (rows, inputs) as if it came next. `state` stays as it is.

        The first row has the place in its tile that a replay would give it, and so the same bits.
        """
        step, size = self.step, self._tile_rows(state, state.rows)
        guesses, outputs = self._unanswered(len(x))
        z, neurons = np.zeros((size, state.past.shape[1]), step.precision), len(state.layer.bias)
        hidden = HiddenBuffer(state.layer, size, z.dtype)
        no_labels = np.full(size, np.nan), np.full(size + 1, state.seen)
        for first in range(-(state.rows % size), len(x), size):
            rows = slice(max(first, 0), min(first + size, len(x)))
            fresh = slice(rows.start - first, rows.stop - first)
            z[fresh] = state.scaling.ask(step, x[rows], state.rows)
            h = hidden(z)
            tile = Tile(state.rows + first, fresh, neurons, h, h, z, z, *no_labels)
            state.heads.ask(step, tile, guesses[rows], outputs[rows])
        if np.isinf(guesses).any():
            raise Diverged(state.rows + 1)
        return RowAnswers.decoded(state, guesses, outputs)

    def catch_up(self, state: LearnerState, x: HostArray, y: HostArray) -> None:
        """Learn labels that came late, for rows that were predicted and scaled before.

        They pass the labels that `delay` holds back, which arrive no sooner for it.
        """
        arrived, before = len(state.past) - self.step.lag, state.copy()
        state.past, state.past_labels = before.past[:arrived], before.past_labels[:arrived]
        state.heads.judge.pending = state.heads.judge.pending[:1]
        StreamLearner(replace(self.step, delay=0), self.classes).advance(state, x, y)
        state.past = np.concatenate([state.past, before.past[arrived:]])
        state.past_labels = np.concatenate([state.past_labels, before.past_labels[arrived:]])
        state.scaling = replace(before.scaling, total=state.scaling.total)
        state.heads.judge.pending = np.roll(before.heads.judge.pending, len(y), axis=0)
        if isinstance(state.heads, HeadBank) and isinstance(before.heads, HeadBank):
            state.heads.contest.led = before.heads.contest.led

    def restarted(self, state: LearnerState, codes: TargetCodes) -> LearnerState:
        """Forget every label so far, and keep what is known of the inputs."""
        fresh = self.start(state.low, state.high)
        return replace(fresh, rows=state.rows, scaling=state.scaling, past=state.past, codes=codes)

    def feed(self, state: LearnerState, x: HostArray, y: HostArray) -> ScaledRows:
        """Scale a batch and encode its labels, without changing the state."""
        scaling, codes = deepcopy((state.scaling, state.codes))
        rows = scaling.advance(self.step, x, state.rows), codes.encode(y)
        feed = self._laid_out(state, len(state.past), state.rows, *rows)
        return replace(feed, scaling=scaling, codes=codes)

    def pause_after(self, state: LearnerState, row: int) -> float:
        """Give the next row at which `reach` may change the layer or the grids."""
        every = online_grids.RENEWAL_ROWS
        has_grids = isinstance(state.heads, HeadBank) and state.heads.grids
        renewal = row - row % every + every if has_grids else np.inf
        return min(renewal, growth.review_after(row) if self.step.max_neurons else np.inf)

    def reach(self, state: LearnerState, feed: ScaledRows, row: int) -> None:
        """Record that the heads have got to this row, and make any changes that are due."""
        arrived = feed.origin + row - self.step.lag
        state.seen = int(feed.seen[arrived])
        if self.step.max_neurons and growth.review_after(row - 1) == row:
            window = slice(arrived - growth.WINDOW, arrived)
            self._review(state, row, feed.z[window], feed.labels[window])
        if row % online_grids.RENEWAL_ROWS == 0 and isinstance(state.heads, HeadBank):
            window = slice(arrived - LONGEST, arrived)
            z = feed.z[window, : len(state.low)][~np.isnan(feed.labels[window])]
            if 4 * len(z) > LONGEST:  # with fewer labels, new grids could not make up for the old
                state.heads.renew_grids(z, generator(self.step.seed, "online grids", row))

    def close(
        self, state: LearnerState, feed: ScaledRows, guesses: HostArray, outputs: HostArray
    ) -> RowAnswers:
        """Move the state past the feed and decode its answers, unless those diverged."""
        if (lost := np.isinf(guesses)).any():
            raise Diverged(state.rows + int(lost.argmax()) + 1)
        state.move_past(feed)
        return RowAnswers.decoded(state, guesses, outputs)

    def _unanswered(self, rows: int) -> tuple[HostArray, HostArray]:
        """Make the guesses (rows,) and the outputs (rows, outputs) that the heads fill."""
        return np.full(rows, np.nan), np.zeros((rows, self.classes or 1))

    def _laid_out(
        self, state: LearnerState, kept: int, first: int, z: HostArray, y: HostArray
    ) -> ScaledRows:
        """Put scaled rows and their codes, from number `first` on, after so many past ones."""
        rows, blank = range(first, first + len(z)), np.zeros((LONGEST, z.shape[1]))
        z = np.concatenate([state.past[:kept], z, blank], dtype=self.step.precision)
        labels = np.concatenate([state.past_labels[:kept], y, np.full(LONGEST, np.nan)])
        arrived = np.nan_to_num(labels + 1 if self.classes else labels * 0 + 1).astype(np.int64)
        seen = np.maximum(np.maximum.accumulate(np.append(0, arrived)), state.seen)
        return ScaledRows(rows, kept - first, z, labels, seen, state.scaling, state.codes)

    def _tile_rows(self, state: LearnerState, row: int) -> int:
        return SHORTEST if row < SHORT_UNTIL else usual_rows(self.step.budget + len(state.low))

    def _tiles(self, state: LearnerState, feed: ScaledRows) -> Iterator[Tile]:
        """Yield the feed's tiles, whose places and shapes are fixed by absolute row numbers.

        BLAS may round a row differently in another place or shape. This way it never has one.
        """
        lag, z, end = self.step.lag, feed.z, feed.rows.stop
        longest = self._tile_rows(state, SHORT_UNTIL)
        row, layer = feed.rows.start, None
        while row < end:
            if layer is not state.layer:
                layer = state.layer
                ask, teach = (HiddenBuffer(layer, longest, z.dtype) for _ in range(2))
            size = self._tile_rows(state, row)
            first = row - row % size
            now = slice(feed.origin + first, feed.origin + first + size)
            then = slice(now.start - lag, now.stop - lag)
            asked, fresh = ask(z[now]), slice(row - first, min(size, end - first))
            taught = teach(z[then]) if lag else asked
            arriving = feed.labels[then], feed.seen[then.start : then.stop + 1]
            yield Tile(first, fresh, len(layer.bias), asked, taught, z[now], z[then], *arriving)
            row = first + fresh.stop

    def _review(self, state: LearnerState, row: int, z: HostArray, labels: HostArray) -> None:
        labelled = ~np.isnan(labels)
        y = growth.goals(labels[labelled], state.seen, classify=bool(self.classes))
        neurons = max(len(state.layer.bias), growth.LEAST_CANDIDATES)
        seed = int(generator(self.step.seed, "growth", row).integers(2**62))
        fresh = replace(self.step, neurons=neurons, max_neurons=None, seed=seed)
        candidates = _draw(fresh, state.scaling, state.low, state.high)
        if change := growth.review(state.layer, candidates, self.step.budget, z[labelled], y):
            state.layer = change.layer
            state.heads.follow(change)
            state.changes = np.vstack([state.changes, [row, change.added, change.pruned]])


def _draw(step: Replay, scaling: Scaling, low: HostArray, high: HostArray) -> Layer:
    if step.has_centres and step.needs_range:
        return rbf_over(step, *((edge - scaling.offset) / scaling.scale for edge in (low, high)))
    return blind_layer(step, len(low))
