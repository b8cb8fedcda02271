"""Take replays through one partition of the rows, which is one task on a worker."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from pipeline.data.problem import Problem
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.gpu import total_bytes
from pipeline.replaying import continuing, frozen, new_categories
from pipeline.replaying.replay_result import Run, Setup
from pipeline.stream.clock import Clock
from pipeline.stream.codes import TargetCodes
from pipeline.stream.cuda import device, tallies
from pipeline.stream.extent import HIGH, LOW, Extent
from pipeline.stream.learner import Answers, Diverged, Learner, State
from pipeline.stream.ledger import Ledger, RowHashes
from pipeline.stream.prequential import Tally
from pipeline.stream.timed import learner_for
from pipeline.stream.user_learner import UserLearner

_READ_CELLS = 2**22
# Packing a sweep's learners takes the host as long for any batch, so a GPU's batches are long.
_GPU_READ_CELLS = 2**25
_ANSWERS_SHARE = 1 / 32  # of a GPU's memory. Scoring the answers takes twice as much again

# The features for each choice of `inputs`, and under this key the rows' times, if they have any.
_Inputs = dict[object, HostArray]
TIMES = "times"
_Rows = tuple[_Inputs, HostArray, RowHashes | None]


def advance(
    problem: Problem, gpu: bool, in_sweep: bool, before: Sequence[Run | Setup], partition: range
) -> list[Run]:
    """Take every replay of a chain through one partition. A Setup starts a new one."""
    runs = [replace(r, answers=()) if isinstance(r, Run) else _begin(problem, r) for r in before]
    first, setups = runs[0], [run.setup for run in runs]
    if partition.start == first.setup.first_row:
        runs[0] = _caught_up(problem, first)
    is_stored = first.setup.step.is_ours and not in_sweep
    stretches = frozen.stretches(range(first.setup.first_row, problem.rows)) if is_stored else {}
    cuts = (start - partition.start for start in stretches if start in partition)
    marked = []
    for part in (partition[some] for some in _cut_at(len(partition), *cuts)):
        if part.start in stretches:
            runs[0] = _tried_frozen(problem, runs[0], stretches[part.start])
        for inputs, y, marks in _read_ahead(problem, setups, part, gpu, is_stored):
            runs = learn_all(runs, inputs, y, gpu)
            marked += [marks] if marks else []
            if runs[0].diverged_at and not in_sweep:
                raise Diverged(runs[0].diverged_at)
    if is_stored:
        ledger = first.ledger or Ledger.after(0)
        ledger = ledger.including(RowHashes.joined(*marked)) if marked else ledger
        runs[0] = replace(runs[0], ledger=ledger)
    return runs


def _tried_frozen(problem: Problem, run: Run, stretch: range) -> Run:
    """Score the learner as it stands on the rows to come. It learns nothing from them."""
    assert isinstance(run.learner, Learner)
    if run.tally.rows < run.tally.warm_up:
        return run
    block = frozen.sample(problem.table, stretch)
    try:
        predictions = run.learner.ask(run.state, run.setup.inputs(block)).predictions
    except Diverged:  # if the replay does too, it names the row
        return run
    score = run.frozen.including(problem.labels(block), predictions, run.tally.classify)
    return replace(run, frozen=score)


def _caught_up(problem: Problem, run: Run) -> Run:
    """Learn the labels that have come for rows of earlier runs."""
    late, state = run.setup.late, run.state
    for chunk in np.unique(late // problem.table.chunk_rows):
        assert isinstance(run.learner, Learner)
        rows = late[late // problem.table.chunk_rows == chunk]
        block = problem.table.read(range(rows[0], rows[-1] + 1))[rows - rows[0]]
        state = run.learner.catch_up(state, run.setup.inputs(block), problem.labels(block))
    return replace(run, state=state)


def learn_all(runs: list[Run], inputs: _Inputs, y: HostArray, gpu: bool) -> list[Run]:
    """Take every replay through the same rows.

    Built-in learners start afresh at the row where one of the first targets proves wild.
    """
    states = [run.state for run in runs if isinstance(run.state, State) and not run.diverged_at]
    found = states[0].codes if states else None
    fresh = found.fresh_start(y) if isinstance(found, TargetCodes) else None
    for rows in _cut_at(len(y), fresh[0] if fresh else 0):
        runs = _learn_some(runs, {key: x[rows] for key, x in inputs.items()}, y[rows], gpu)
        if fresh and rows.stop == fresh[0]:
            runs = [_restarted(run, fresh[1]) for run in runs]
    return runs


def _learn_some(runs: list[Run], inputs: _Inputs, y: HostArray, gpu: bool) -> list[Run]:
    """Learn a batch, stopping at each row whose category is unfamiliar to a continued replay.

    Such a replay is alone on its chain. It takes those rows singly, on the host.
    """
    x = inputs[runs[0].setup.step.inputs]
    alone = set(new_categories.unfamiliar_rows(runs[0], x, y))
    for rows in _cut_at(len(y), *alone, *(row + 1 for row in alone)):
        some = {key: each[rows] for key, each in inputs.items()}
        if rows.start in alone:
            runs = [_learn_unfamiliar(run, some, y[rows]) for run in runs]
        elif gpu:
            runs = _learn_on_gpu(runs, some, y[rows])
        else:
            runs = [_learn(run, some, y[rows]) for run in runs]
    return runs


def _learn_unfamiliar(run: Run, inputs: _Inputs, y: HostArray) -> Run:
    def answer(due: HostArray | None) -> tuple[object, Answers]:
        answers = new_categories.average_answer(run, inputs[run.setup.step.inputs], due)
        return _advanced(run, inputs, y, due)[0], answers

    return run if run.diverged_at else _scored(run, inputs, y, answer)


def _cut_at(rows: int, *cuts: int) -> list[slice]:
    return [slice(*part) for part in pairwise(sorted({0, *cuts, rows}))]


def _restarted(run: Run, codes: TargetCodes) -> Run:
    """Start a learner afresh after a wild target, and count the rows so far as a warm-up."""
    if not isinstance(run.learner, Learner) or run.diverged_at:
        return run
    step, blank = run.setup.step, np.full(run.tally.rows, np.nan)
    tally = Tally.empty(step, None, max(run.tally.warm_up, run.tally.rows))
    tally = tally.including(blank, Answers(blank, None), step.fading)
    tally.waiting = np.full(len(run.tally.waiting), np.nan)
    return replace(run, state=run.learner.restarted(run.state, codes), tally=tally)


def _begin(problem: Problem, setup: Setup) -> Run:
    """Start a replay. If it needs the inputs' range, read that from the warm-up rows."""
    step, features, classes = setup.step, setup.features, problem.class_count
    tally = Tally.empty(step, classes, setup.warm_up)
    clock = None if problem.time is None else Clock()
    if not step.is_ours:
        user_learner = UserLearner(step, list(features.names), problem.classes)
        return Run(setup, user_learner, user_learner.start(), tally, clock=clock)
    low, high = (np.full(len(features), float(edge)) for edge in setup.stated_range or (0, 0))
    if step.needs_range and not setup.stated_range:
        extent = Extent.start(len(features))
        for inputs, *_ in _read_ahead(problem, [setup], range(setup.warm_up), False):
            extent.advance(inputs[step.inputs], 0)
        low, high = extent.columns.T[[LOW, HIGH]]
    learner = learner_for(step, classes)
    return Run(setup, learner, learner.start(low, high), tally, clock=clock)


def _learn(run: Run, inputs: _Inputs, y: HostArray) -> Run:
    return run if run.diverged_at else _scored(run, inputs, y, partial(_advanced, run, inputs, y))


def _advanced(
    run: Run, inputs: _Inputs, y: HostArray, due: HostArray | None
) -> tuple[object, Answers]:
    learner: Any = run.learner
    rows = inputs[run.setup.step.inputs], y, *(() if due is None else (due,))
    if run.in_place:
        return run.state, learner.advance_in_place(run.state, *rows)
    state, answers = learner.advance(run.state, *rows)
    return state, answers


def _learn_on_gpu(runs: Sequence[Run], inputs: _Inputs, y: HostArray) -> list[Run]:
    """Advance the built-in learners side by side on the GPU, which also scores those of a sweep.

    Each is charged the time of all. One whose delay is a duration stays on the host.
    """
    started = time.perf_counter()
    ours = {
        place: (run.learner, run.state, inputs[run.setup.step.inputs])
        for place, run in enumerate(runs)
        if type(run.learner) is Learner and not run.diverged_at
    }
    lessons = dict(zip(ours, device.advance(list(ours.values()), y), strict=True))
    sound = [place for place in ours if len(runs) > 1 and not lessons[place].diverged]
    after = tallies.including([runs[p].tally for p in sound], [lessons[p] for p in sound], y)
    tallied, seconds = dict(zip(sound, after, strict=True)), time.perf_counter() - started

    def learned(place: int, run: Run) -> Run:
        if place not in lessons:
            return _learn(run, inputs, y)
        run, lesson = replace(run, seconds=run.seconds + seconds), lessons[place]
        if place not in tallied:
            return _scored(run, inputs, y, lambda _: lesson.close())
        lesson.state.move_past(lesson.feed)
        return _moved(run, inputs, lesson.state, tallied[place], None)

    return [learned(place, run) for place, run in enumerate(runs)]


def _scored(
    run: Run,
    inputs: _Inputs,
    y: HostArray,
    answer: Callable[[HostArray | None], tuple[object, Answers]],
) -> Run:
    """Add what `answer` predicts to the run's metrics, or record where it diverged."""
    step, started = run.setup.step, time.perf_counter()
    due = run.due(inputs.get(TIMES))
    try:
        state, answers = answer(due)
    except Diverged as error:
        return replace(run, diverged_at=error.row)
    # The range came from these rows, so what was predicted for them had seen later ones.
    answers.predictions[: max(0, run.tally.warm_up - run.tally.rows)] = np.nan
    tally = run.tally.including(y, answers, step.fading, due)
    return replace(
        _moved(run, inputs, state, tally, due),
        answers=(*run.answers, answers) if step.predictions else (),
        seconds=run.seconds + time.perf_counter() - started,
    )


def _moved(run: Run, inputs: _Inputs, state: object, tally: Tally, due: HostArray | None) -> Run:
    clock = run.clock and run.clock.including(inputs[TIMES], due, tally.dated_rows())
    return replace(run, state=state, tally=tally, clock=clock)


def _read_ahead(
    problem: Problem, setups: Sequence[Setup], partition: range, gpu: bool, marked: bool = False
) -> Iterator[_Rows]:
    """Yield a partition a batch of rows at a time, as features, labels and row hashes.

    The features have shape (rows, features), and are keyed by each choice of `inputs`. The hashes
    are None unless `marked`. Each batch is read while the one before it is learned, which only one
    core can do.
    """
    chosen = {setup.step.inputs: setup for setup in setups}

    def read(rows: range) -> _Rows:
        block = problem.table.read(rows)
        y = problem.labels(block)
        marks = continuing.marks(problem, setups[0].features, block, y) if marked else None
        inputs: _Inputs = {key: setup.inputs(block) for key, setup in chosen.items()}
        if problem.time is not None:
            inputs[TIMES] = block[:, problem.time]
        return inputs, y, marks

    if not partition:
        return
    features = sum(len(setup.features) for setup in chosen.values())
    if gpu:
        cells = features + len(problem.table.columns) + problem.outputs + 1
        answers = int(_ANSWERS_SHARE * total_bytes()) // (8 * len(setups) * (problem.outputs + 1))
        size = max(1, min(_GPU_READ_CELLS // cells, answers))
    else:
        size = min(problem.table.chunk_rows, _READ_CELLS // (features + problem.outputs))
    first, *rest = cut(partition, size)
    with ThreadPoolExecutor(1) as reader:
        ready = read(first)
        for rows in rest:
            coming = reader.submit(read, rows)
            yield ready
            ready = coming.result()
        yield ready


def cut(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
