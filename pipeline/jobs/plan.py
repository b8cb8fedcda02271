"""A plan binds a step to its data, and refuses what it can before a cluster starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pipeline.cluster.step_runner import StepRunner
from pipeline.cluster.workers import Workers
from pipeline.data.blocks import Blocks
from pipeline.data.needs import Need
from pipeline.data.problem import Problem
from pipeline.data.sources.catalog import Entry
from pipeline.errors import InputError
from pipeline.fitting import allowance, fit, forecasting
from pipeline.fitting.fit_result import FitResult
from pipeline.jobs.continued_plan import ContinuedPlan
from pipeline.jobs.replay_plan import ReplayPlan, ReplaySweepPlan
from pipeline.numerics import warm_up
from pipeline.replaying.checkpoint import Checkpoint
from pipeline.settings import Fit, Replay, Sweep
from pipeline.sweeping import families
from pipeline.sweeping.sweep_result import SweepResult, check_names
from pipeline.system import machine
from pipeline.terms import choosing, learner, monotone
from pipeline.terms.term import SECOND
from pipeline.terms.trend import history


@dataclass(frozen=True)
class FitPlan:
    """This plans a fit on its split table. What it will cost follows from its terms."""

    step: Fit
    blocks: Blocks
    without_lags: "FitPlan | None" = None  # of the model for rows that have no history

    @classmethod
    def of(cls, step: Fit, problem: Problem, entry: Entry | None) -> "FitPlan":
        blocks = Blocks.of(step, problem, entry)
        if not step.lags:
            return cls(step, blocks)
        timed = replace(problem, time=blocks.problem.time, time_is_auto=False)
        return cls(step, blocks, cls.of(forecasting.without_lags(step), timed, entry))

    def __post_init__(self) -> None:
        step, classes = self.step, self.blocks.problem.classes
        choosing.kind(step, self.blocks.problem)  # it refuses a loss of another task
        monotone.signs(step, self.blocks)  # it refuses a column that cannot be constrained
        if classes is None and (step.class_weights or step.probabilities):
            raise InputError(
                "class_weights and probabilities are for classification, and this is regression. "
                "Leave them out, or set task=classification."
            )
        step.check_threshold(self.blocks.problem.class_count)
        if isinstance(step.class_weights, Mapping):
            names = [str(label) for label in classes or ()]
            if unknown := [label for label in step.class_weights if label not in names]:
                raise InputError(
                    f"class_weights names {unknown[0]!r}, which is not a class. "
                    f"Choose from: {', '.join(names[:40])}."
                )

    def __str__(self) -> str:
        terms = filter(None, (cost.words for cost in self._costs))
        lags = f", with {own}" if (own := self.blocks.problem.lags) else ""
        return f"{' and '.join(terms)}{lags}, {self.blocks.split}"

    def memory(self, _workers: int) -> Need:
        """Each learner keeps its state while the later ones train."""
        needs = [cost.memory for cost in self._costs]
        return Need(sum(need.matrices for need in needs), max(needs).cure)

    def work(self) -> float:
        if self.step.time_budget:
            return self.step.time_budget * SECOND * machine.cores()
        allowed = allowance.work_of(self.step, self.blocks) * self.step.grows
        fits = 1 + (self.step.folds or 0) + self.blocks.split.refit / 2
        other = self.without_lags.work() if self.without_lags else 0
        return other + fits * (allowed + sum(cost.work for cost in self._costs))

    def passes(self) -> list[str]:
        """List the passes over the rows, by the names that the log and the dashboard give them."""
        own = (name for cost in self._costs for name in cost.passes)
        again = [name for cost in self._costs for name in cost.refit_passes]
        return [
            *["without lags"] * bool(self.without_lags),
            "survey",
            *["trend"] * history.is_wanted(self.step, self.blocks),
            *own,
            "test",
            *again * self.blocks.split.refit,
            *["folds"] * bool(self.step.folds),
        ]

    def prepare(self, workers: Workers) -> None:
        _warm_up(workers, [self])
        if self.step.time_budget:
            workers.everywhere(warm_up.load_scipy)

    @property
    def _costs(self) -> list[learner.Cost]:
        return list(learner.costs(self.step, self.blocks).values())

    def run(self, runner: StepRunner) -> FitResult:
        raw = replace(self.blocks, gpu=runner.gpu)
        if not self.without_lags:
            return next(fit.fits(runner, [self.step], raw))
        plain = replace(self.without_lags.blocks, gpu=runner.gpu)
        return forecasting.fitted(runner, self.step, raw, plain)


@dataclass(frozen=True)
class SweepPlan:
    """This plans a sweep of fits, each of which splits the table for itself."""

    step: Sweep
    problem: Problem
    entry: Entry | None

    def __post_init__(self) -> None:
        self._points()

    def __str__(self) -> str:
        return str(self.step)

    def memory(self, workers: int) -> Need:
        return max(point.memory(workers) for point in self._points())

    def work(self) -> float:
        return self.step.repetitions * sum(point.work() for point in self._points())

    def passes(self) -> list[str]:
        return [f"fits ({len(list(self.step.cells())):,}, each with its own passes in one task)"]

    def prepare(self, workers: Workers) -> None:
        _warm_up(workers, self._points())
        workers.everywhere(warm_up.load_scipy)

    def run(self, runner: StepRunner) -> SweepResult:
        return families.sweep(runner, self.step, self.problem, self.entry)

    def _points(self) -> list[FitPlan]:
        points = list(self.step.cells())[:: self.step.repetitions]
        return [FitPlan(point, Blocks.of(point, self.problem, self.entry)) for point in points]


Plan = FitPlan | ContinuedPlan | SweepPlan | ReplayPlan | ReplaySweepPlan


def plan(
    step: Fit | Replay | Sweep, problem: Problem, entry: Entry | None, stored: Checkpoint | None
) -> Plan:
    if isinstance(step, Replay):
        return ReplayPlan.of(step, problem, entry, stored)
    if isinstance(step, Fit):
        return FitPlan.of(step, problem, entry)
    check_names(step, problem)
    if isinstance(step.step, Replay):
        return ReplaySweepPlan.of(step, problem, entry)
    return SweepPlan(step, problem, entry)


def _warm_up(workers: Workers, plans: Sequence[FitPlan]) -> None:
    for name, kind in learner.kinds().items():
        if steps := [plan.step for plan in plans if name in learner.costs(plan.step, plan.blocks)]:
            workers.compile(kind.warm_up, steps, workers.gpu)
