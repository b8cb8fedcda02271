"""Run many learners on one GPU, a launch for each run of rows and a thread block for each learner.

The host scales the rows, reviews growing layers and renews grids, so launches end there. They also
end where the hidden rows would no longer fit on the device. Neither changes a result.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.hidden import fused
from pipeline.numerics import gpu
from pipeline.numerics.arrays import Array, HostArray, library, to_host
from pipeline.stream.cuda.job_layout import JOB, KERNELS, PackedHeads
from pipeline.stream.stream_learner import LearnerState, RowAnswers, ScaledRows, StreamLearner
from pipeline.stream.tile import LONGEST

_MEMORY_SHARE = 0.5  # of what is free, for a launch


@dataclass
class DeviceRun:
    """This holds one learner's state while the GPU takes it over a run of rows.

    Its answers stay on the device, as codes.
    """

    learner: StreamLearner
    state: LearnerState
    feed: ScaledRows
    guesses: Array
    shares: Array
    diverged: bool = False

    def close(self) -> RowAnswers:
        """Fetch the answers, and return or raise what `StreamLearner.advance` would."""
        return self.learner.close(self.state, self.feed, *map(to_host, (self.guesses, self.shares)))

    def hidden_key(self) -> Hashable:
        """Learners with the same key have the same hidden rows."""
        layer = self.state.layer
        arrays = layer.weights, layer.bias, layer.linear
        return self.feed, layer.activation, layer.gamma, *(array.tobytes() for array in arrays)


@np.errstate(over="ignore", invalid="ignore")  # the heads notice, and name the row
def advance(
    learners: Sequence[tuple[StreamLearner, LearnerState, HostArray]], y: HostArray
) -> list[DeviceRun]:
    """Advance each (learner, state, inputs) in place. All must be at the same row of one stream."""
    feeds: dict[Hashable, ScaledRows] = {}
    xp, runs, launches = library(True), [], defaultdict(list)
    for learner, state, x in learners:
        step, key = learner.step, _feed_key(learner, state)
        if key not in feeds:
            feeds[key] = learner.feed(state, x, y)
        answers = xp.zeros(len(y)), xp.zeros((len(y), learner.classes or 1))
        runs.append(DeviceRun(learner, state, feeds[key], *answers))
        launches[step.learner, step.precision].append(runs[-1])
    for alike in launches.values():
        _teach(alike)
    return runs


def _feed_key(learner: StreamLearner, state: LearnerState) -> Hashable:
    step = learner.step
    scaled = step.scaling, step.needs_range, state.low.tobytes(), state.high.tobytes()
    return step.inputs, step.precision, step.lag, state.past.shape, scaled


def _teach(runs: list[DeviceRun]) -> None:
    whole = runs[0].feed.rows
    row = whole.start
    while row < whole.stop and runs:
        pauses = (run.learner.pause_after(run.state, row) for run in runs)
        stop = int(min(whole.stop, row + _rows_that_fit(runs), *pauses))
        _launch(runs, range(row, stop))
        runs = [run for run in runs if not run.diverged]
        for run in runs:
            run.learner.reach(run.state, run.feed, stop)
        row = stop


def _rows_that_fit(runs: Sequence[DeviceRun]) -> int:
    row_bytes = 9 * len(runs)  # to look for divergence
    for run in {run.hidden_key(): run for run in runs}.values():
        z, copies = run.feed.z, 2 if run.learner.step.lag else 1
        row_bytes += copies * z.itemsize * (z.shape[1] + run.state.heads.weights.shape[-1])
    return max(LONGEST, int(_MEMORY_SHARE * gpu.free_bytes() / row_bytes) - LONGEST)


def _launch(runs: Sequence[DeviceRun], rows: range) -> None:
    """Take the learners over these rows, and mark those that diverge."""
    xp, step, shared_bytes = library(True), runs[0].learner.step, gpu.shared_bytes()
    packs = [PackedHeads.of(run.learner.step, run.state, shared_bytes) for run in runs]
    states = xp.asarray(np.concatenate([pack.data for pack in packs]))
    starts = np.cumsum([0, *(len(pack.data) for pack in packs)]).tolist()
    first = rows.start - runs[0].feed.rows.start
    guesses = [run.guesses[first : first + len(rows)] for run in runs]
    inputs, jobs = _DeviceInputs(rows), []
    for i, (run, pack) in enumerate(zip(runs, packs, strict=True)):
        own = {"guesses": guesses[i], "shares": run.shares[first:], "state": states[starts[i] :]}
        job = pack.job | {"first": rows.start, "rows": len(rows)}
        job |= {name: array.data.ptr for name, array in (inputs.of(run) | own).items()}
        jobs.append(tuple(job.get(name, 0) for name in JOB.names or ()))
    table = xp.asarray(np.array(jobs, JOB).view(np.int64))
    hot_bytes = max(int(pack.job["hot_bytes"]) for pack in packs)
    KERNELS[str(step.learner)].launch(step.precision, (len(jobs),), table, shared_bytes=hot_bytes)
    diverged, states = to_host((xp.stack(guesses) == np.inf).any(axis=1)), to_host(states)
    for i, (run, pack) in enumerate(zip(runs, packs, strict=True)):
        pack.unpack(states[starts[i] :])
        run.diverged = bool(diverged[i])


class _DeviceInputs:
    """This uploads what a launch reads and keeps it alive. Learners share what they can."""

    def __init__(self, rows: range) -> None:
        self._rows = rows
        self._fed: dict[ScaledRows, dict[str, Array]] = {}
        self._hidden: dict[Hashable, dict[str, Array]] = {}

    def of(self, run: DeviceRun) -> dict[str, Array]:
        """Give a learner's arrays by their names in the Job. A tile of rows precedes each view."""
        feed, lag, key = run.feed, run.learner.step.lag, run.hidden_key()
        if feed not in self._fed:
            self._fed[feed] = self._upload(feed, lag)
        fed = self._fed[feed]
        if key not in self._hidden:
            taught = _hidden(run.state, fed["taught_inputs"])
            asked = _hidden(run.state, fed["asked_inputs"]) if lag else taught
            self._hidden[key] = {"taught": taught, "asked": asked}
        return {name: array[LONGEST:] for name, array in (fed | self._hidden[key]).items()}

    def _upload(self, feed: ScaledRows, lag: int) -> dict[str, Array]:
        xp = library(True)
        start, stop = feed.origin + self._rows.start - LONGEST, feed.origin + self._rows.stop
        taught = xp.asarray(feed.z[start - lag : stop - lag])
        return {
            "taught_inputs": taught,
            "asked_inputs": xp.asarray(feed.z[start:stop]) if lag else taught,
            "labels": xp.asarray(feed.labels[start - lag : stop - lag]),
            "seen": xp.asarray(feed.seen[start - lag : stop - lag + 1]),
        }


def _hidden(state: LearnerState, z: Array) -> Array:
    hidden = library(True).empty((len(z), state.heads.weights.shape[-1]), z.dtype)
    fused.evaluator(state.layer, hidden)(z, hidden)
    return hidden
