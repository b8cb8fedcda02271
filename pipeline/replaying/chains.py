"""Replays as chains of partitions. A chain reads its rows once, for all the learners on it."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from pipeline.cluster.runner import Runner
from pipeline.data.problem import Problem
from pipeline.numerics.arrays import HostArray
from pipeline.replaying import continuing
from pipeline.replaying.replay_result import ReplayResult, Run, Setup
from pipeline.settings import Replay
from pipeline.stream.codes import TargetCodes
from pipeline.stream.cuda import device
from pipeline.stream.extent import HIGH, LOW, Extent
from pipeline.stream.guest import Guest
from pipeline.stream.learner import Answers, Diverged, Learner, State
from pipeline.stream.ledger import Ledger, Marks
from pipeline.stream.prequential import Tally

# Long enough to hide the scheduler's few milliseconds between two links of the chain.
_PARTITION_ROWS = 2**19
# Rows times neurons: seconds on a CPU. A fault loses the partition that is under way.
_PARTITION_WORK = 2**29
_READ_CELLS = 2**22
# With the answers of all the learners, which a GPU gives at once.
_GPU_READ_CELLS = 2**25

_T = TypeVar("_T")
_Inputs = dict[object, HostArray]
_Rows = tuple[_Inputs, HostArray, Marks | None]


def replay(runner: Runner, setup: Setup, problem: Problem, earlier: Run | None) -> ReplayResult:
    partitions = _partitions([[setup]], problem, runner.gpu)
    keep = _answers if setup.step.predictions else None
    shared = problem, runner.gpu, False
    (([run], *kept),) = runner.chains(
        "prequential", partitions, [[earlier or setup]], _advance, *shared, keep=keep
    )
    answers = [some for partition in kept for some in partition]
    return ReplayResult(problem, run, answers, earlier.tally if earlier else None)


def sweep(
    runner: Runner, setups: Sequence[Setup], problem: Problem, finish: Callable[[Run], _T]
) -> list[_T]:
    """Run many replays on one chain for each worker, and give `finish` of each.

    Replays of like cost are dealt round, as cards are.
    """
    steps = [setup.step for setup in setups]
    order = sorted(range(len(steps)), key=lambda i: (steps[i].learner_name, steps[i].budget))
    count = min(runner.lanes(), len(order))
    hands = [order[first::count] for first in range(count)]
    starts = [[setups[i] for i in hand] for hand in hands]
    partitions, shared = _partitions(starts, problem, runner.gpu), (problem, runner.gpu, True)
    ends = runner.chains(
        "prequential", partitions, starts, _advance, *shared, finish=partial(_each, finish)
    )
    placed = {i: c for h, [e] in zip(hands, ends, strict=True) for i, c in zip(h, e, strict=True)}
    return [placed[i] for i in range(len(setups))]


def compile_loops(steps: Sequence[Replay], classes: int | None, gpu: bool) -> None:
    """Replay two rows, so that a step's time is not that of the compiler."""
    for step in steps:
        learner, y = Learner(step, classes), np.arange(2.0)
        Marks.of(np.eye(2), y)
        start = learner.start(np.zeros(2), np.ones(2)), np.eye(2)
        lessons = device.advance([(learner, *start)], y) if gpu else []
        _, answers = lessons[0].close() if gpu else learner.advance(*start, y)
        Tally.empty(step, classes, 0).including(y, answers, step.fading)


def _advance(
    problem: Problem, gpu: bool, in_sweep: bool, before: Sequence[Run | Setup], partition: range
) -> list[Run]:
    runs = [replace(r, answers=()) if isinstance(r, Run) else _begin(problem, r) for r in before]
    first, setups = runs[0], [run.setup for run in runs]
    if partition.start == first.setup.first_row:
        runs[0] = _caught_up(problem, first)
    ledger = (
        (first.ledger or Ledger.after(0)) if first.setup.step.is_ours and not in_sweep else None
    )
    marked = []
    for inputs, y, marks in _read_ahead(problem, setups, partition, gpu, bool(ledger)):
        runs = _learn_all(runs, inputs, y, gpu)
        marked += [marks] if marks else []
        if runs[0].diverged_at and not in_sweep:
            raise Diverged(runs[0].diverged_at)
    if ledger and marked:
        runs[0] = replace(runs[0], ledger=ledger.including(Marks.joined(*marked)))
    return runs


def _caught_up(problem: Problem, run: Run) -> Run:
    """Learn the labels that have come for rows of earlier runs."""
    late, state = run.setup.late, run.state
    for chunk in np.unique(late // problem.table.chunk_rows):
        assert isinstance(run.learner, Learner)
        rows = late[late // problem.table.chunk_rows == chunk]
        block = problem.table.read(range(rows[0], rows[-1] + 1))[rows - rows[0]]
        state = run.learner.catch_up(state, run.setup.inputs(block), problem.labels(block))
    return replace(run, state=state)


def _learn_all(runs: list[Run], inputs: _Inputs, y: HostArray, gpu: bool) -> list[Run]:
    """Our learners start afresh where one of the first targets proves wild."""
    states = [run.state for run in runs if isinstance(run.state, State) and not run.diverged_at]
    found = states[0].codes if states else None
    fresh = found.fresh_start(y) if isinstance(found, TargetCodes) else None
    for rows in _cut_at(len(y), fresh[0] if fresh else 0):
        some = {key: x[rows] for key, x in inputs.items()}
        runs = (
            _learn_on_gpu(runs, some, y[rows]) if gpu else [_learn(r, some, y[rows]) for r in runs]
        )
        if fresh and rows.stop == fresh[0]:
            runs = [_restarted(run, fresh[1]) for run in runs]
    return runs


def _cut_at(rows: int, cut: int) -> list[slice]:
    return [slice(*part) for part in pairwise(sorted({0, cut, rows}))]


def _restarted(run: Run, codes: TargetCodes) -> Run:
    """The rows so far become a warm-up, since the wild target spoiled their predictions."""
    if not isinstance(run.learner, Learner) or run.diverged_at:
        return run
    step, blank = run.setup.step, np.full(run.tally.rows, np.nan)
    tally = Tally.empty(step, None, max(run.tally.warm_up, run.tally.rows))
    tally = tally.including(blank, Answers(blank, None), step.fading)
    return replace(run, state=run.learner.restarted(run.state, codes), tally=tally)


def _begin(problem: Problem, setup: Setup) -> Run:
    step, features, classes = setup.step, setup.features, problem.class_count
    tally = Tally.empty(step, classes, setup.warm_up)
    if not step.is_ours:
        guest = Guest(step, list(features.names), problem.classes)
        return Run(setup, guest, guest.start(), tally)
    low, high = (np.full(len(features), float(edge)) for edge in setup.stated_range or (0, 0))
    if step.needs_range and not setup.stated_range:
        extent = Extent.start(len(features))
        for inputs, *_ in _read_ahead(problem, [setup], range(setup.warm_up), False):
            extent.advance(inputs[step.inputs], 0)
        low, high = extent.columns.T[[LOW, HIGH]]
    learner = Learner(step, classes)
    return Run(setup, learner, learner.start(low, high), tally)


def _learn(run: Run, inputs: _Inputs, y: HostArray) -> Run:
    if run.diverged_at:
        return run
    return _scored(run, y, lambda: run.learner.advance(run.state, inputs[run.setup.step.inputs], y))


def _learn_on_gpu(runs: Sequence[Run], inputs: _Inputs, y: HostArray) -> list[Run]:
    """Ours learn side by side, so each is charged the time of all. The host's cores score them."""
    started = time.perf_counter()
    ours = {
        place: (run.learner, run.state, inputs[run.setup.step.inputs])
        for place, run in enumerate(runs)
        if isinstance(run.learner, Learner) and not run.diverged_at
    }
    lessons = dict(zip(ours, device.advance(list(ours.values()), y), strict=True))
    seconds = time.perf_counter() - started

    def score(place: int) -> Run:
        run = replace(runs[place], seconds=runs[place].seconds + seconds)
        return _scored(run, y, lessons[place].close)

    with ThreadPoolExecutor() as cores:
        scored = dict(zip(ours, cores.map(score, ours), strict=True))
    return [scored.get(place) or _learn(run, inputs, y) for place, run in enumerate(runs)]


def _scored(run: Run, y: HostArray, answer: Callable[[], tuple[object, Answers]]) -> Run:
    step, started = run.setup.step, time.perf_counter()
    try:
        state, answers = answer()
    except Diverged as error:
        return replace(run, diverged_at=error.row)
    # The range came from these rows, so what was predicted for them had seen later ones.
    answers.predictions[: max(0, run.tally.warm_up - run.tally.rows)] = np.nan
    return replace(
        run,
        state=state,
        tally=run.tally.including(y, answers, step.fading),
        answers=(*run.answers, answers) if step.predictions else (),
        seconds=run.seconds + time.perf_counter() - started,
    )


def _answers(runs: Sequence[Run]) -> Sequence[Answers]:
    return runs[0].answers


def _each(finish: Callable[[Run], _T], runs: Sequence[Run]) -> list[_T]:
    return [finish(run) for run in runs]


def _read_ahead(
    problem: Problem, setups: Sequence[Setup], partition: range, gpu: bool, marked: bool = False
) -> Iterator[_Rows]:
    """The features for each choice of `inputs`, the labels and any marks, a run of rows at a time.

    Each run is read while the one before it is learned, which only one core can do.
    """
    chosen = {setup.step.inputs: setup for setup in setups}

    def read(rows: range) -> _Rows:
        block = problem.table.read(rows)
        marks = continuing.marks(problem, setups[0].features, block) if marked else None
        return {key: s.inputs(block) for key, s in chosen.items()}, problem.labels(block), marks

    if not partition:
        return
    features = sum(len(setup.features) for setup in chosen.values())
    if gpu:
        cells = features + len(problem.table.columns) + len(setups) * (problem.outputs + 1)
        size = max(1, _GPU_READ_CELLS // cells)
    else:
        size = min(problem.table.chunk_rows, _READ_CELLS // (features + problem.outputs))
    first, *rest = _cut(partition, size)
    with ThreadPoolExecutor(1) as reader:
        ready = read(first)
        for rows in rest:
            coming = reader.submit(read, rows)
            yield ready
            ready = coming.result()
        yield ready


def _partitions(chains: Sequence[Sequence[Setup]], problem: Problem, gpu: bool) -> list[range]:
    """By default in whole chunks of the cache, as a part of one takes as long to read."""
    neurons = max(sum(setup.step.budget for setup in chain) for chain in chains) or 1
    chunk = problem.table.chunk_rows
    rows = _PARTITION_ROWS if gpu else min(_PARTITION_ROWS, _PARTITION_WORK // neurons)
    usual = max(1, rows // chunk) * chunk
    size = min(setup.step.partition_rows or usual for chain in chains for setup in chain)
    new = range(chains[0][0].first_row, problem.rows)
    return _cut(new, size) or [new]  # late labels alone need a task too


def _cut(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
