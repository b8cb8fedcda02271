"""Take replays through one partition of the rows, which is one task on a worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from pipeline.data.problem import Problem
from pipeline.data.table import cut
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.gpu import total_bytes
from pipeline.replaying import continuing, new_categories, serving_score
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup
from pipeline.stream.codes import TargetCodes
from pipeline.stream.cuda import device, tallies
from pipeline.stream.input_statistics import HIGH, LOW, InputStatistics
from pipeline.stream.ledger import RowHashes
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.stream_learner import Diverged, Due, LearnerState, RowAnswers, StreamLearner

READ_CELLS = 2**22
# Packing a sweep's learners takes the host as long for any batch, so a GPU's batches are long.
_GPU_READ_CELLS = 2**25
_ANSWERS_SHARE = 1 / 32  # of a GPU's memory. Scoring the answers takes twice as much again


@dataclass(frozen=True)
class RowBatch:
    """These are consecutive rows of a stream, as the replays on a chain take them."""

    inputs: dict[object, HostArray]  # the features (rows, features), for each choice of `inputs`
    y: HostArray
    times: HostArray  # NaN if the rows have none

    @classmethod
    def of(
        cls, setups: Sequence[ReplaySetup], block: HostArray, y: HostArray, time: int | None
    ) -> Self:
        times = y * np.nan if time is None else block[:, time]
        return cls({setup.step.inputs: setup.inputs(block) for setup in setups}, y, times)

    def __getitem__(self, rows: slice) -> "RowBatch":
        inputs = {key: x[rows] for key, x in self.inputs.items()}
        return RowBatch(inputs, self.y[rows], self.times[rows])

    def x(self, run: ReplayRun) -> HostArray:
        return self.inputs[run.setup.step.inputs]


def advance(
    problem: Problem,
    gpu: bool,
    in_sweep: bool,
    before: Sequence[ReplayRun | ReplaySetup],
    partition: range,
) -> list[ReplayRun]:
    """Take every replay of a chain through one partition. A set-up starts a new one."""
    runs = [_own(each) if isinstance(each, ReplayRun) else _begin(problem, each) for each in before]
    first, setups = runs[0], [run.setup for run in runs]
    if partition.start == first.setup.first_row:
        _catch_up(problem, first)
    is_stored = first.setup.step.is_ours and not in_sweep
    stretches = (
        serving_score.stretches(range(first.setup.first_row, problem.rows)) if is_stored else {}
    )
    cuts = (start - partition.start for start in stretches if start in partition)
    marked = []
    for part in (partition[some] for some in _cut_at(len(partition), *cuts)):
        if part.start in stretches:
            runs[0] = _scored_as_served(problem, runs[0], stretches[part.start])
        for batch, marks in _read_ahead(problem, setups, part, gpu, is_stored):
            runs = learn_all(runs, batch, gpu)
            marked += [marks] if marks else []
            if runs[0].diverged_at and not in_sweep:
                raise Diverged(runs[0].diverged_at)
    if marked:
        runs[0] = replace(runs[0], ledger=first.ledger.including(RowHashes.joined(*marked)))
    return runs


def _own(run: ReplayRun) -> ReplayRun:
    """Copy a run's state, since a task that is run again needs its input intact."""
    return replace(run, state=run.state.copy(), answers=())


def _scored_as_served(problem: Problem, run: ReplayRun, stretch: range) -> ReplayRun:
    """Score the learner as it stands on the rows to come. It learns nothing from them."""
    assert isinstance(run.learner, StreamLearner)
    if run.tally.rows < run.tally.warm_up:
        return run
    block = serving_score.sample(problem.table, stretch)
    try:
        predictions = run.learner.ask(run.state, run.setup.inputs(block)).predictions
    except Diverged:  # if the replay does too, it names the row
        return run
    score = run.as_served.including(problem.labels(block), predictions, run.tally.classify)
    return replace(run, as_served=score)


def _catch_up(problem: Problem, run: ReplayRun) -> None:
    """Learn the labels that have come for rows of earlier runs."""
    late = run.setup.late
    for chunk in np.unique(late // problem.table.chunk_rows):
        assert isinstance(run.learner, StreamLearner)
        rows = late[late // problem.table.chunk_rows == chunk]
        block = problem.table.read(range(rows[0], rows[-1] + 1))[rows - rows[0]]
        run.learner.catch_up(run.state, run.setup.inputs(block), problem.labels(block))


def learn_all(runs: list[ReplayRun], batch: RowBatch, gpu: bool) -> list[ReplayRun]:
    """Take every replay through the same rows, which changes their states in place.

    Built-in learners start afresh at the row where one of the first targets proves wild.
    """
    states = [
        run.state for run in runs if isinstance(run.state, LearnerState) and not run.diverged_at
    ]
    found = states[0].codes if states else None
    fresh = found.fresh_start(batch.y) if isinstance(found, TargetCodes) else None
    for rows in _cut_at(len(batch.y), fresh[0] if fresh else 0):
        runs = _learn_some(runs, batch[rows], gpu)
        if fresh and rows.stop == fresh[0]:
            runs = [_restarted(run, deepcopy(fresh[1])) for run in runs]
    return runs


def _learn_some(runs: list[ReplayRun], batch: RowBatch, gpu: bool) -> list[ReplayRun]:
    """Learn a batch, stopping at each row whose category is unfamiliar to a continued replay.

    Such a replay is alone on its chain. It takes those rows singly, on the host.
    """
    alone = set(new_categories.unfamiliar_rows(runs[0], batch.x(runs[0]), batch.y))
    for rows in _cut_at(len(batch.y), *alone, *(row + 1 for row in alone)):
        some = batch[rows]
        if rows.start in alone:
            runs = [_learn(run, some, new_categories.learned) for run in runs]
        elif gpu:
            runs = _learn_on_gpu(runs, some)
        else:
            runs = [_learn(run, some, _own_answers) for run in runs]
    return runs


def _cut_at(rows: int, *cuts: int) -> list[slice]:
    return [slice(*part) for part in pairwise(sorted({0, *cuts, rows}))]


def _restarted(run: ReplayRun, codes: TargetCodes) -> ReplayRun:
    """Start a learner afresh after a wild target, and count the rows so far as a warm-up."""
    if not isinstance(run.learner, StreamLearner) or run.diverged_at:
        return run
    step, blank = run.setup.step, np.full(run.tally.rows, np.nan)
    tally = ScoreTally.empty(step, None, max(run.tally.warm_up, run.tally.rows))
    tally = tally.including(blank, RowAnswers(blank, None), step.fading)
    tally.waiting = np.full(len(run.tally.waiting), np.nan)
    return replace(run, state=run.learner.restarted(run.state, codes), tally=tally)


def _begin(problem: Problem, setup: ReplaySetup) -> ReplayRun:
    """Start a replay. If it needs the inputs' range, read that from the warm-up rows."""
    step, features = setup.step, setup.features
    low, high = (np.full(len(features), float(edge)) for edge in setup.stated_range or (0, 0))
    if step.needs_range and not setup.stated_range:
        extent = InputStatistics.start(len(features))
        for batch, _ in _read_ahead(problem, [setup], range(setup.warm_up), False):
            extent.advance(batch.inputs[step.inputs], 0)
        low, high = extent.columns.T[[LOW, HIGH]]
    return ReplayRun.start(setup, problem.classes, problem.time is not None, low, high)


def _own_answers(run: ReplayRun, x: HostArray, y: HostArray, due: Due) -> RowAnswers:
    return run.learner.advance(run.state, x, y, due)


def _learn_on_gpu(runs: Sequence[ReplayRun], batch: RowBatch) -> list[ReplayRun]:
    """Advance the built-in learners side by side on the GPU, which also scores those of a sweep.

    Each is charged the time of all. One whose delay is a duration stays on the host.
    """
    started, y = time.perf_counter(), batch.y
    ours = {
        place: (run.learner, run.state, batch.x(run))
        for place, run in enumerate(runs)
        if type(run.learner) is StreamLearner and not run.diverged_at
    }
    lessons = dict(zip(ours, device.advance(list(ours.values()), y), strict=True))
    sound = [place for place in ours if len(runs) > 1 and not lessons[place].diverged]
    after = tallies.including([runs[p].tally for p in sound], [lessons[p] for p in sound], y)
    tallied, seconds = dict(zip(sound, after, strict=True)), time.perf_counter() - started

    def learned(place: int, run: ReplayRun) -> ReplayRun:
        if place not in lessons:
            return _learn(run, batch, _own_answers)
        run, lesson = replace(run, seconds=run.seconds + seconds), lessons[place]
        if place not in tallied:
            return _learn(run, batch, lambda *_: lesson.close())
        lesson.state.move_past(lesson.feed)
        return _moved(run, batch, tallied[place], None)

    return [learned(place, run) for place, run in enumerate(runs)]


def _learn(
    run: ReplayRun,
    batch: RowBatch,
    answer: Callable[[ReplayRun, HostArray, HostArray, Due], RowAnswers],
) -> ReplayRun:
    """Add to the run's metrics what `answer` predicts as it learns, or record where it diverged."""
    if run.diverged_at:
        return run
    step, started, due = run.setup.step, time.perf_counter(), run.due(batch.times)
    try:
        answers = answer(run, batch.x(run), batch.y, due)
    except Diverged as error:
        return replace(run, diverged_at=error.row)
    # The range came from these rows, so what was predicted for them had seen later ones.
    answers.predictions[: max(0, run.tally.warm_up - run.tally.rows)] = np.nan
    tally = run.tally.including(batch.y, answers, step.fading, due)
    return replace(
        _moved(run, batch, tally, due),
        answers=(*run.answers, answers) if step.predictions else (),
        seconds=run.seconds + time.perf_counter() - started,
    )


def _moved(run: ReplayRun, batch: RowBatch, tally: ScoreTally, due: Due) -> ReplayRun:
    clock = run.clock and run.clock.including(batch.times, due, tally.dated_rows())
    return replace(run, tally=tally, clock=clock)


def _read_ahead(
    problem: Problem,
    setups: Sequence[ReplaySetup],
    partition: range,
    gpu: bool,
    marked: bool = False,
) -> Iterator[tuple[RowBatch, RowHashes | None]]:
    """Yield a partition a batch of rows at a time, with the rows' hashes if it is to be `marked`.

    Each batch is read while the one before it is learned, which only one core can do.
    """
    chosen = list({setup.step.inputs: setup for setup in setups}.values())

    def read(rows: range) -> tuple[RowBatch, RowHashes | None]:
        block = problem.table.read(rows)
        y = problem.labels(block)
        marks = continuing.marks(problem, setups[0].features, block, y) if marked else None
        return RowBatch.of(chosen, block, y, problem.time), marks

    if not partition:
        return
    features = sum(len(setup.features) for setup in chosen)
    if gpu:
        cells = features + len(problem.table.columns) + problem.outputs + 1
        answers = int(_ANSWERS_SHARE * total_bytes()) // (8 * len(setups) * (problem.outputs + 1))
        size = max(1, min(_GPU_READ_CELLS // cells, answers))
    else:
        size = min(problem.table.chunk_rows, READ_CELLS // (features + problem.outputs))
    first, *rest = cut(partition, size)
    with ThreadPoolExecutor(1) as reader:
        ready = read(first)
        for rows in rest:
            coming = reader.submit(read, rows)
            yield ready
            ready = coming.result()
        yield ready
