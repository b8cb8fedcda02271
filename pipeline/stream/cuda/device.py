"""Many learners on one GPU. A launch takes them over a run of rows, with a thread block for each.

The host scales the rows and reviews growing layers, so launches end at each review. They also end
where the hidden rows would no longer fit on the device. Neither changes a result.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from pipeline.hidden import fused
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, HostArray, library, to_host
from pipeline.stream import growth
from pipeline.stream.cuda.job_layout import JOB, KERNELS, Packed
from pipeline.stream.learner import Answers, Feed, Learner, State
from pipeline.stream.tile import LONGEST

_MEMORY_SHARE = 0.5  # of what is free, for hidden rows and answers


@dataclass(frozen=True)
class Lesson:
    """One learner on a run of rows."""

    learner: Learner
    state: State
    feed: Feed
    guesses: HostArray
    shares: HostArray

    def close(self) -> tuple[State, Answers]:
        """What `Learner.advance` returns or raises."""
        return self.state, self.learner.close(self.state, self.feed, self.guesses, self.shares)

    def hidden_key(self) -> Hashable:
        """Learners with the same key have the same hidden rows."""
        layer = self.state.layer
        arrays = layer.weights, layer.bias, layer.linear
        return self.feed, layer.activation, layer.gamma, *(array.tobytes() for array in arrays)


@np.errstate(over="ignore", invalid="ignore")  # the heads notice, and name the row
def advance(learners: Sequence[tuple[Learner, State, HostArray]], y: HostArray) -> list[Lesson]:
    """Each learner with its state and its inputs. All are at the same row of the same stream."""
    feeds: dict[Hashable, Feed] = {}
    lessons, launches = [], defaultdict(list)
    for learner, state, x in learners:
        step, key = learner.step, _feed_key(learner, state)
        if key not in feeds:
            feeds[key] = learner.feed(state, x, y)
        answers = np.zeros(len(y)), np.zeros((len(y), learner.classes or 1))
        lessons.append(Lesson(learner, deepcopy(state), feeds[key], *answers))
        launches[step.learner, step.precision].append(lessons[-1])
    for alike in launches.values():
        _teach(alike)
    return lessons


def _feed_key(learner: Learner, state: State) -> Hashable:
    step = learner.step
    scaled = step.scaling, step.needs_range, state.low.tobytes(), state.high.tobytes()
    return step.inputs, step.precision, step.lag, state.past.shape, scaled


def _teach(lessons: list[Lesson]) -> None:
    whole = lessons[0].feed.rows
    row = whole.start
    while row < whole.stop and lessons:
        stop = min(whole.stop, row + _rows_that_fit(lessons))
        if any(lesson.learner.step.max_neurons for lesson in lessons):
            stop = min(stop, growth.review_after(row))
        sound = _launch(lessons, range(row, stop))
        lessons = [lesson for lesson, is_sound in zip(lessons, sound, strict=True) if is_sound]
        for lesson in lessons:
            lesson.learner.reach(lesson.state, lesson.feed, stop)
        row = stop


def _rows_that_fit(lessons: Sequence[Lesson]) -> int:
    row_bytes = 8 * len(lessons) * (1 + lessons[0].shares.shape[1])
    for lesson in {lesson.hidden_key(): lesson for lesson in lessons}.values():
        z, copies = lesson.feed.z, 2 if lesson.learner.step.lag else 1
        row_bytes += copies * z.itemsize * (z.shape[1] + lesson.state.heads.weights.shape[-1])
    return max(LONGEST, int(_MEMORY_SHARE * gpu.free_bytes() / row_bytes) - LONGEST)


def _launch(lessons: Sequence[Lesson], rows: range) -> HostArray:
    """Returns whether each is still sound, and has not diverged."""
    xp, step, shared_bytes = library(True), lessons[0].learner.step, gpu.shared_bytes()
    packs = [Packed.of(lesson.learner.step, lesson.state, shared_bytes) for lesson in lessons]
    states = xp.asarray(np.concatenate([pack.data for pack in packs]))
    starts = np.cumsum([0, *(len(pack.data) for pack in packs)]).tolist()
    guesses = xp.zeros((len(lessons), len(rows)))
    shares = xp.zeros((*guesses.shape, lessons[0].shares.shape[1]))
    inputs, jobs = _Inputs(rows), []
    for i, (lesson, pack) in enumerate(zip(lessons, packs, strict=True)):
        own = {"guesses": guesses[i], "shares": shares[i], "state": states[starts[i] :]}
        job = pack.job | {"first": rows.start, "rows": len(rows)}
        job |= {name: array.data.ptr for name, array in (inputs.of(lesson) | own).items()}
        jobs.append(tuple(job.get(name, 0) for name in JOB.names or ()))
    table = xp.asarray(np.array(jobs, JOB).view(np.int64))
    hot_bytes = max(int(pack.job["hot_bytes"]) for pack in packs)
    KERNELS[str(step.learner)].launch(step.precision, (len(jobs),), table, shared_bytes=hot_bytes)
    states, guesses, shares = map(to_host, (states, guesses, shares))
    first = rows.start - lessons[0].feed.rows.start
    part = slice(first, first + len(rows))
    for i, (lesson, pack) in enumerate(zip(lessons, packs, strict=True)):
        pack.unpack(states[starts[i] :])
        lesson.guesses[part], lesson.shares[part] = guesses[i], shares[i]
    return np.asarray(~np.isinf(guesses).any(axis=1))


class _Inputs:
    """What a launch reads. Learners share what they can, and this keeps it all alive."""

    def __init__(self, rows: range) -> None:
        self._rows = rows
        self._fed: dict[Feed, dict[str, Array]] = {}
        self._hidden: dict[Hashable, dict[str, Array]] = {}

    def of(self, lesson: Lesson) -> dict[str, Array]:
        """By their names in the Job. A tile's worth of earlier rows lies before each view."""
        feed, lag, key = lesson.feed, lesson.learner.step.lag, lesson.hidden_key()
        if feed not in self._fed:
            self._fed[feed] = self._upload(feed, lag)
        fed = self._fed[feed]
        if key not in self._hidden:
            taught = _hidden(lesson.state, fed["taught_inputs"])
            asked = _hidden(lesson.state, fed["asked_inputs"]) if lag else taught
            self._hidden[key] = {"taught": taught, "asked": asked}
        return {name: array[LONGEST:] for name, array in (fed | self._hidden[key]).items()}

    def _upload(self, feed: Feed, lag: int) -> dict[str, Array]:
        xp = library(True)
        start, stop = feed.origin + self._rows.start - LONGEST, feed.origin + self._rows.stop
        taught = xp.asarray(feed.z[start - lag : stop - lag])
        return {
            "taught_inputs": taught,
            "asked_inputs": xp.asarray(feed.z[start:stop]) if lag else taught,
            "labels": xp.asarray(feed.labels[start - lag : stop - lag]),
            "seen": xp.asarray(feed.seen[start - lag : stop - lag + 1]),
        }


def _hidden(state: State, z: Array) -> Array:
    hidden = library(True).empty((len(z), state.heads.weights.shape[-1]), z.dtype)
    fused.evaluator(state.layer, hidden)(z, hidden)
    return hidden
