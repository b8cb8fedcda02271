"""A plan binds a step to its data, and refuses what it can before a cluster starts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.terms.dense.algebra import sketches
from pipeline.terms.dense.algebra.costs import Shape
from pipeline.cluster.steps import StepRunner
from pipeline.cluster.workers import Workers
from pipeline.data.blocks import Blocks
from pipeline.data.problem import Problem
from pipeline.data.sources.catalog import Entry
from pipeline.errors import InputError
from pipeline.terms.dense import search
from pipeline.terms.dense import threads
from pipeline.fitting import fit
from pipeline.fitting.fit_result import FitResult
from pipeline.terms.grids.sizes import Sizes
from pipeline.terms.dense.needs import Need, with_outputs
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.grids.algebra import launches
from pipeline.terms.grids.algebra import loops
from pipeline.hidden import fused, panels
from pipeline.jobs import work
from pipeline.jobs.replay_plan import ReplayPlan, ReplaySweepPlan
from pipeline.numerics import columnwise, kernels, warm_up
from pipeline.replaying.checkpoint import Checkpoint
from pipeline.settings import Fit, Replay, Sweep
from pipeline.sweeping import families
from pipeline.sweeping.sweep_result import SweepResult, check_names
from pipeline.system import machine

_GRID_PASSES = 20


@dataclass(frozen=True)
class FitPlan:
    step: Fit
    blocks: Blocks

    def __post_init__(self) -> None:
        step, classes = self.step, self.blocks.problem.classes
        if classes is None and (step.class_weights or step.probabilities):
            raise InputError(
                "class_weights and probabilities are for classification, and this is regression. "
                "Leave them out, or set task=classification."
            )
        if isinstance(step.class_weights, Mapping):
            names = [str(label) for label in classes or ()]
            if unknown := [label for label in step.class_weights if label not in names]:
                raise InputError(
                    f"class_weights names {unknown[0]!r}, which is not a class. "
                    f"Choose from: {', '.join(names[:40])}."
                )

    def __str__(self) -> str:
        split, step = self.blocks.split, self.step
        rank = f" at rank {step.rank}" if "rank" in Solver.named(step.solver).reads else ""
        kind = "" if step.searches else f"{step.settled().activation} "
        size = f"within {step.time_budget:g} s" if step.time_budget else ""
        grids = " and grids" * bool(Sizes.of(step, self.blocks) and not size)
        return (
            f"{step.solver} fit{rank}, {size or f'{step.neurons:,} {kind}neurons'}{grids}, {split}"
        )

    def memory(self, _workers: int) -> Need:
        return with_outputs(self.step, self.blocks)

    def work(self) -> float:
        step, raw = self.step, self.blocks
        if step.time_budget:
            return step.time_budget * work.SECOND * machine.cores()
        if step.neurons >= threads.LARGE:  # its decomposition sets a whole process's BLAS threads
            return math.inf
        features, rows = len(raw.features), raw.split.train_rows
        width, weighted = step.neurons + step.linear * features, raw.problem.weight is not None
        shape = Shape(rows, features, raw.problem.outputs, width, weighted)
        loo_rows = rows if step.loo_rows == "all" else int(step.loo_rows)
        total = shape.serial() + Solver.named(step.solver).work(shape, loo_rows)
        total += shape.multiplying(raw.split.test_rows, 10)
        total += search.least_cost(shape) * step.searches
        if sizes := Sizes.of(step, raw):
            for effort in sizes.efforts:
                looks = effort.candidates * sizes.pilot_rows + _GRID_PASSES * rows
                total += work.of_grids(effort.steps * looks, shape.outputs)
        return total * (1 + (step.folds or 0))

    def passes(self) -> list[str]:
        """List the passes over the rows, by the names that the log and the dashboard give them."""
        solving = Solver.named(self.step.solver).passes(self.step)
        grids = ["bins", "census", "cells (up to a few dozen times)"] * bool(
            Sizes.of(self.step, self.blocks)
        )
        calibrating = ["calibrate"] * self.step.calibrates * bool(self.blocks.problem.classes)
        intervals = ["intervals"] * (not self.blocks.problem.classes)
        folds = ["folds"] * bool(self.step.folds)
        return ["survey", *grids, *solving, *calibrating, "test", *intervals, *folds]

    def prepare(self, workers: Workers) -> None:
        workers.compile(_compile, _compiled_parts([self.step]), workers.gpu)
        if Sizes.of(self.step, self.blocks):
            _compile_grids(workers)
        if self.step.time_budget:
            workers.everywhere(warm_up.load_scipy)

    def run(self, runner: StepRunner) -> FitResult:
        return next(fit.fits(runner, [self.step], replace(self.blocks, gpu=runner.gpu)))


@dataclass(frozen=True)
class SweepPlan:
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
        steps = [point.step for point in self._points()]
        workers.compile(_compile, _compiled_parts(steps), workers.gpu)
        workers.everywhere(warm_up.load_scipy)

    def run(self, runner: StepRunner) -> SweepResult:
        return families.sweep(runner, self.step, self.problem, self.entry)

    def _points(self) -> list[FitPlan]:
        points = list(self.step.cells())[:: self.step.repetitions]
        return [FitPlan(point, Blocks.of(point, self.problem, self.entry)) for point in points]


Plan = FitPlan | SweepPlan | ReplayPlan | ReplaySweepPlan


def plan(
    step: Fit | Replay | Sweep, problem: Problem, entry: Entry | None, stored: Checkpoint | None
) -> Plan:
    if isinstance(step, Replay):
        return ReplayPlan.of(step, problem, entry, stored)
    if isinstance(step, Fit):
        return FitPlan(step, Blocks.of(step, problem, entry))
    check_names(step, problem)
    if isinstance(step.step, Replay):
        return ReplaySweepPlan.of(step, problem, entry)
    return SweepPlan(step, problem, entry)


def _compile_grids(workers: Workers) -> None:
    workers.compile(loops.warm_up)
    if workers.gpu:
        workers.everywhere(launches.warm_up)


def _compiled_parts(steps: Sequence[Fit]) -> set[tuple[str, str, str]]:
    return {(name, s.sketch, s.settled().precision) for s in steps for name in s.activations}


def _compile(parts: set[tuple[str, str, str]], gpu: bool) -> None:
    """Use each compiled loop once, so that a fit's time is not that of the compiler."""
    for activation, sketch, precision in parts:
        tile = np.zeros((2, 4), precision)
        if gpu:
            kernels.compiled(fused.kernel(activation), tile.dtype).compile()
        else:
            panels.warm_up(activation, precision)
            columnwise.warm_up()
        if isinstance(omega := sketches.draw(sketch, 4, 2, 0), sketches.Structured):
            omega.apply(tile)
            omega.dense()
