"""Replays as chains of partitions. A chain reads its rows once, for all the learners on it."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from pipeline.arrays import HostArray
from pipeline.data.problem import Problem
from pipeline.graphs.runner import Runner
from pipeline.results.replay import ReplayResult, Run, Setup
from pipeline.results.sweep import Cell
from pipeline.settings import Replay
from pipeline.stream import device
from pipeline.stream.guest import Guest
from pipeline.stream.learner import Answers, Diverged, Learner
from pipeline.stream.prequential import Tally

# Long enough to hide the scheduler's few milliseconds between two links of the chain.
_PARTITION_ROWS = 2**19
# Rows times neurons: seconds on a CPU. A fault loses the partition that is under way.
_PARTITION_WORK = 2**29
_READ_CELLS = 2**22
# With the answers of all the learners, which a GPU gives at once.
_GPU_READ_CELLS = 2**25

_Inputs = dict[object, HostArray]


def replay(runner: Runner, setup: Setup, problem: Problem, earlier: Run | None) -> ReplayResult:
    partitions = _partitions([[setup]], problem, runner.gpu)
    keep = _answers if setup.step.predictions else None
    shared = problem, runner.gpu, False
    (([run], *kept),) = runner.chains(
        "prequential", partitions, [[earlier or setup]], _advance, *shared, keep=keep
    )
    answers = [some for partition in kept for some in partition]
    return ReplayResult(problem, run, answers, earlier.tally if earlier else None)


def sweep(runner: Runner, setups: Sequence[Setup], problem: Problem) -> list[Cell]:
    """One chain for each worker. Replays of like cost are dealt round, as cards are."""
    steps = [setup.step for setup in setups]
    order = sorted(range(len(steps)), key=lambda i: (steps[i].learner_name, steps[i].budget))
    count = min(runner.lanes(), len(order))
    hands = [order[first::count] for first in range(count)]
    starts = [[setups[i] for i in hand] for hand in hands]
    partitions, shared = _partitions(starts, problem, runner.gpu), (problem, runner.gpu, True)
    ends = runner.chains("prequential", partitions, starts, _advance, *shared, finish=_cells)
    placed = {i: c for h, [e] in zip(hands, ends, strict=True) for i, c in zip(h, e, strict=True)}
    return [placed[i] for i in range(len(setups))]


def compile_loops(steps: Sequence[Replay], classes: int | None, gpu: bool) -> None:
    """Replay two rows, so that a step's time is not that of the compiler."""
    for step in steps:
        learner, y = Learner(step, classes), np.arange(2.0)
        start = learner.start(np.zeros(2), np.ones(2)), np.eye(2)
        lessons = device.advance([(learner, *start)], y) if gpu else []
        _, answers = lessons[0].close() if gpu else learner.advance(*start, y)
        Tally.empty(step, classes, 0).including(y, answers, step.fading)


def _advance(
    problem: Problem, gpu: bool, in_sweep: bool, before: Sequence[Run | Setup], partition: range
) -> list[Run]:
    runs = [replace(r, answers=()) if isinstance(r, Run) else _begin(problem, r) for r in before]
    for inputs, y in _read_ahead(problem, [run.setup for run in runs], partition, gpu):
        runs = _learn_on_gpu(runs, inputs, y) if gpu else [_learn(r, inputs, y) for r in runs]
        if runs[0].diverged_at and not in_sweep:
            raise Diverged(runs[0].diverged_at)
    return runs


def _begin(problem: Problem, setup: Setup) -> Run:
    step, features, classes = setup.step, setup.features, problem.class_count
    tally = Tally.empty(step, classes, setup.warm_up)
    if not step.is_ours:
        guest = Guest(step, list(features.names), problem.classes)
        return Run(setup, guest, guest.start(), tally)
    low, high = (np.full(len(features), float(edge)) for edge in setup.stated_range or (0, 0))
    if step.needs_range and not setup.stated_range:
        low, high = low + np.inf, high - np.inf
        for inputs, _ in _read_ahead(problem, [setup], range(setup.warm_up), False):
            x = inputs[step.inputs]
            low, high = np.fmin(low, np.fmin.reduce(x)), np.fmax(high, np.fmax.reduce(x))
        low, high = (np.where(low <= high, edge, 0) for edge in (low, high))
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


def _cells(runs: Sequence[Run]) -> list[Cell]:
    return [Cell.of_replay(run) for run in runs]


def _read_ahead(
    problem: Problem, setups: Sequence[Setup], partition: range, gpu: bool
) -> Iterator[tuple[_Inputs, HostArray]]:
    """The features for each choice of `inputs`, and the labels, a run of rows at a time.

    Each run is read while the one before it is learned, which only one core can do.
    """
    chosen = {setup.step.inputs: setup.features for setup in setups}

    def read(rows: range) -> tuple[_Inputs, HostArray]:
        block = problem.table.read(rows)
        return {key: features.of(block) for key, features in chosen.items()}, problem.labels(block)

    features = sum(map(len, chosen.values()))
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
    return _cut(range(chains[0][0].first_row, problem.rows), size)


def _cut(rows: range, size: int) -> list[range]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
