"""Check a replay, or a sweep of replays, against its data, and plan its memory and passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.cluster.step_runner import StepRunner
from pipeline.cluster.workers import Workers
from pipeline.data.needs import Need
from pipeline.data.problem import Problem
from pipeline.data.sources.catalog import Entry
from pipeline.errors import InputError
from pipeline.replaying import chains, timing
from pipeline.replaying.checkpoint import Checkpoint
from pipeline.replaying.replay_result import ReplayResult, ReplayRun, ReplaySetup
from pipeline.settings import Replay, Sweep
from pipeline.stream import growth
from pipeline.stream.heads import online_grids, recent
from pipeline.stream.heads.bank import WIDEST_RIDGE
from pipeline.sweeping.sweep_result import SweepCell, SweepResult

_MAX_PARTITIONS = 100_000
_WARM_UP = 1000


@dataclass(frozen=True)
class ReplayPlan:
    """This plans one replay, which starts afresh or goes on from an `earlier` run."""

    setup: ReplaySetup
    problem: Problem
    earlier: ReplayRun | None

    @classmethod
    def of(
        cls, step: Replay, problem: Problem, entry: Entry | None, stored: Checkpoint | None
    ) -> "ReplayPlan":
        _check(step, problem)
        timing.refuse_disorder(problem)
        if stored:
            earlier = stored.resumed(step, problem)
            return cls(earlier.setup, problem, earlier)
        return cls(_setup(step, problem, entry), problem, None)

    def __str__(self) -> str:
        setup, step = self.setup, self.setup.step
        words = [f"replay of {self.problem.rows - setup.first_row:,} rows in order"]
        if self.earlier:
            where = (
                f"{setup.first_row:,} of them at the start of this table"
                if setup.first_row
                else "in earlier data"
            )
            words.append(f"after {self.earlier.tally.rows:,} that were learned, {where}")
        words.append(f"{len(set(setup.features.sources))} inputs")
        if step.is_ours:
            budget = f" growing to at most {step.max_neurons:,}" if step.max_neurons else ""
            words.append(f"{step.neurons:,} {step.activation} neurons{budget}")
        words.append(f"learner {step.learner_name}")
        if setup.warm_up and not self.earlier:
            words.append(f"the first {setup.warm_up:,} rows not scored")
        return ", ".join(words)

    def memory(self, _workers: int) -> Need:
        return Need(_memory(self.setup, self.problem), "lower delay")

    def work(self) -> float:
        return _work(self.setup, self.problem)

    def passes(self) -> list[str]:
        return ["prequential"]

    def prepare(self, workers: Workers) -> None:
        _compile(workers, [self.setup], self.problem)

    def run(self, runner: StepRunner) -> ReplayResult:
        return chains.replay(runner, self.setup, self.problem, self.earlier)


@dataclass(frozen=True)
class ReplaySweepPlan:
    """This plans a sweep of replays, with one setup for each cell of its grid."""

    step: Sweep
    problem: Problem
    setups: Sequence[ReplaySetup]

    @classmethod
    def of(cls, step: Sweep, problem: Problem, entry: Entry | None) -> "ReplaySweepPlan":
        setups = []
        for cell in step.cells():
            _check(cell, problem)
            setups.append(_setup(cell, problem, entry))
        timing.refuse_disorder(problem)
        return cls(step, problem, setups)

    def __str__(self) -> str:
        return f"{self.step}, each a replay of {self.problem.rows:,} rows"

    def memory(self, workers: int) -> Need:
        """Project the memory of a worker, which holds its whole share of the learners."""
        sizes = [_memory(setup, self.problem) for setup in self.setups]
        return Need(max(*sizes, sum(sizes) // workers), "split the sweep")

    def work(self) -> float:
        return sum(_work(setup, self.problem) for setup in self.setups)

    def passes(self) -> list[str]:
        return ["prequential (once for each worker)"]

    def prepare(self, workers: Workers) -> None:
        _compile(workers, self.setups, self.problem)

    def run(self, runner: StepRunner) -> SweepResult:
        return SweepResult(
            self.step, chains.sweep(runner, self.setups, self.problem, SweepCell.of_replay)
        )


def _check(step: Replay, problem: Problem) -> None:
    if len(problem.targets) > 1 or problem.weight is not None:
        raise InputError("A replay takes one target and no weights. Run it in its own workflow.")
    if problem.given:
        raise InputError("A replay takes no exposure and no offset. Run it in its own workflow.")
    if problem.groups is not None or problem.test:
        raise InputError("A replay tests every row, in order. Leave out groups and test_data.")
    timing.check_duration(step, problem)
    if step.loss == "cross_entropy" and problem.classes is None:
        raise InputError(
            "loss=cross_entropy is for classification, and this is regression. "
            "Leave it out, or set task=classification."
        )
    if step.partition_rows and problem.rows > step.partition_rows * _MAX_PARTITIONS:
        raise InputError(
            f"partition_rows={step.partition_rows} cuts {problem.rows:,} rows into more than "
            f"{_MAX_PARTITIONS:,} tasks. Raise it: it changes no prediction."
        )


def _setup(step: Replay, problem: Problem, entry: Entry | None) -> ReplaySetup:
    features, rows = problem.features(step.inputs, project=True), problem.rows
    stated = entry.range if entry and step.needs_range and step.warm_up is None else None
    usual = _WARM_UP if step.needs_range and not stated else 0
    warm_up = usual if step.warm_up is None else step.warm_up
    if rows < step.lag + 2:
        raise InputError(
            f"With delay={step.delay:,}, no label arrives before the last of {rows:,} rows is "
            "predicted. Lower delay, or use more rows."
        )
    if rows <= warm_up:
        raise InputError(
            f"A warm-up of {warm_up:,} rows leaves none of {rows:,} to score. Lower warm_up."
        )
    return ReplaySetup(step, features, warm_up, stated)


def _memory(setup: ReplaySetup, problem: Problem) -> int:
    """Project a replay's bytes. A task holds about three copies of the learner's state."""
    step, features, outputs = setup.step, len(setup.features), problem.outputs
    width = step.budget + features
    cells = width * (features + 5 * outputs) + step.lag * features + 7 * step.window
    if step.learner == "auto":
        cells += min(width, WIDEST_RIDGE) ** 2 + recent.ROWS * features + 14 * step.lag * outputs
        cells += online_grids.size(step, outputs)
    if step.max_neurons:
        cells += (width + step.budget) * (growth.WINDOW + 2 * width) // 2
    return 3 * 8 * cells


def _work(setup: ReplaySetup, problem: Problem) -> float:
    if not setup.step.is_ours:  # a user's learner may take any time
        return math.inf
    features, rows = len(setup.features), problem.rows - setup.first_row
    return rows * (1e5 + (setup.step.budget + features) * (2 * features + 100 * problem.outputs))


def _compile(workers: Workers, setups: Sequence[ReplaySetup], problem: Problem) -> None:
    """Compile the learners' loops on every worker, before any step is timed."""
    steps = {
        Replay(neurons=1, activation=step.activation, precision=step.precision, learner=learner)
        for step in (setup.step for setup in setups)
        for learner in [step.learner if step.is_ours else "poster"]
    }
    workers.compile(chains.compile_loops, list(steps), problem.classes and 2, workers.gpu)
