"""Run replays as chains of tasks, one task for each partition of the rows.

A chain reads its rows once, for all the learners on it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from pipeline.cluster.step_runner import StepRunner
from pipeline.data.problem import Problem
from pipeline.data.table import cut
from pipeline.replaying import placing
from pipeline.replaying.advancing import advance
from pipeline.replaying.replay_result import ReplayResult, ReplayRun, ReplaySetup
from pipeline.settings import Replay
from pipeline.stream.cuda import device, tallies
from pipeline.stream.ledger import RowHashes
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.stream_learner import RowAnswers, StreamLearner
from pipeline.system import console

# Long enough to hide the scheduler's few milliseconds between two links of the chain.
_PARTITION_ROWS = 2**19
# Rows times neurons: seconds on a CPU. A fault loses the partition that is under way.
_PARTITION_WORK = 2**29

_T = TypeVar("_T")


def replay(
    runner: StepRunner, setup: ReplaySetup, problem: Problem, earlier: ReplayRun | None
) -> ReplayResult:
    """Replay the table's new rows with one learner, afresh or from an `earlier` run."""
    # They are the CPU's in any case, so that a second attempt finds those that were saved.
    partitions, gpu = _partitions([[setup]], problem, False), False
    if runner.gpu:
        gpu = runner.call("trial", placing.is_faster_on_gpu, problem, setup, earlier).result()
        where = "the GPU, which measured faster" if gpu else "the CPU beside the GPU"
        console.say(f"The replay runs on {where}.")
    keep = _answers if setup.step.predictions else None
    shared = problem, gpu, False
    (([run], *kept),) = runner.chains(
        "prequential", partitions, [[earlier or setup]], advance, *shared, keep=keep
    )
    answers = [some for partition in kept for some in partition]
    return ReplayResult(problem, run, answers, earlier.tally if earlier else None)


def sweep(
    runner: StepRunner,
    setups: Sequence[ReplaySetup],
    problem: Problem,
    finish: Callable[[ReplayRun], _T],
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
        "prequential", partitions, starts, advance, *shared, finish=partial(_each, finish)
    )
    placed = {i: c for h, [e] in zip(hands, ends, strict=True) for i, c in zip(h, e, strict=True)}
    return [placed[i] for i in range(len(setups))]


def compile_loops(steps: Sequence[Replay], classes: int | None, gpu: bool) -> None:
    """Replay two rows, so that a step's time is not that of the compiler."""
    for step in steps:
        learner, y = StreamLearner(step, classes), np.arange(2.0)
        RowHashes.of(np.eye(2), y)
        state, x = learner.start(np.zeros(2), np.ones(2)), np.eye(2)
        lessons = device.advance([(learner, state.copy(), x)], y) if gpu else []
        answers = learner.advance(state, x, y)
        (tally := ScoreTally.empty(step, classes, 0)).including(y, answers, step.fading)
        tallies.including([tally] * len(lessons), lessons, y)


def _answers(runs: Sequence[ReplayRun]) -> Sequence[RowAnswers]:
    return runs[0].answers


def _each(finish: Callable[[ReplayRun], _T], runs: Sequence[ReplayRun]) -> list[_T]:
    return [finish(run) for run in runs]


def _partitions(
    chains: Sequence[Sequence[ReplaySetup]], problem: Problem, gpu: bool
) -> list[range]:
    """Cut the table's new rows into partitions.

    By default they are whole chunks of the cache, as a part of one takes as long to read.
    """
    neurons = max(sum(setup.step.budget for setup in chain) for chain in chains) or 1
    chunk = problem.table.chunk_rows
    rows = _PARTITION_ROWS if gpu else min(_PARTITION_ROWS, _PARTITION_WORK // neurons)
    usual = max(1, rows // chunk) * chunk
    size = min(setup.step.partition_rows or usual for chain in chains for setup in chain)
    new = range(chains[0][0].first_row, problem.rows)
    return cut(new, size) or [new]  # late labels alone need a task too
