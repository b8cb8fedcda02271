"""Learn the dense term: settle its choices, solve it, and calibrate it if it tells classes."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from pipeline.data.blocks import Blocks, Examples
from pipeline.hidden import fused, panels
from pipeline.numerics import columnwise, kernels
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit, is_given
from pipeline.terms.dense import (
    fold_terms,
    footprint,
    growing,
    guessing,
    reporting,
    search,
    threads,
)
from pipeline.terms.dense.algebra import sketches
from pipeline.terms.dense.choices import Choices, settle, shape_of
from pipeline.terms.dense.growing import Ladder, Rung
from pipeline.terms.dense.machine_rates import with_rates
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers import auto
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.dense.solvers.train import train
from pipeline.terms.dense.trained import TrainedDense
from pipeline.terms.learner import Cost, FitContext, Learner, Piece, Rivals

# After a float64 preconditioner, a slighter fall in the error is not worth a second whole fit.
_STEEP = 0.02


@dataclass
class DenseLearner(Learner):
    """This learns the dense term. Unless the trainer sizes it, it has no pieces of work."""

    fit: FitContext
    blocks: ScaledBlocks
    pilot: Examples
    ladder: Ladder
    grown: TrainedDense | None = None  # the largest layer that a piece has solved
    evidence: list[HostArray] = field(default_factory=list)  # the latest held-back scores
    has_guessed: bool = False

    title = "a dense layer"
    figures: ClassVar = dict.fromkeys(reporting.FIGURES) | {"kept_neurons": 0, "dense_share": 0.0}
    leaves_rows_out = True

    @classmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost:
        solver, shape = Solver.named(step.solver), shape_of(step, raw)
        rank = f" at rank {step.rank}" if "rank" in solver.reads else ""
        kind = "" if step.searches else f"{step.settled().activation} "
        size = f"{step.neurons:,} {kind}neurons"
        loo_rows = shape.rows if step.loo_rows == "all" else int(step.loo_rows)
        work = shape.serial() + solver.work(step, shape, loo_rows)
        work += search.least_cost(shape) * step.searches
        work += shape.multiplying(raw.split.test_rows, 10)
        limit = f"within {step.time_budget:g} s" if step.time_budget else f"at {step.effort} effort"
        return Cost(
            f"a dense layer {limit}" if step.grows else f"{step.solver} fit{rank}, {size}",
            solver.passes(step) + ["calibrate"] * step.calibrates * bool(raw.problem.classes),
            # A large decomposition sets a whole process's BLAS threads, so it needs a worker.
            work * (not step.grows) if step.neurons < threads.LARGE else math.inf,
            footprint.with_outputs(step, raw),
            solver.passes(step),
        )

    @classmethod
    def warm_up(cls, steps: Sequence[Fit], gpu: bool) -> None:
        parts = {(name, s.settled().precision) for s in steps for name in s.activations}
        for activation, precision in parts:
            if gpu:
                kernels.compiled(fused.kernel(activation), np.dtype(precision)).compile()
            else:
                panels.warm_up(activation, precision)
                columnwise.warm_up()
        for precision in {s.settled().precision for s in steps if auto.may_sketch(s)}:
            sketches.warm_up(precision)

    @classmethod
    def start(cls, fit: FitContext) -> Self:
        blocks, pilot = ScaledBlocks.of(fit.targets, fit.survey, fit.step)
        return cls(fit, blocks, pilot, Ladder(fit, blocks.raw))

    @property
    def is_asked_for(self) -> bool:
        return is_given(self.fit.step.neurons)

    @property
    def has_a_term(self) -> bool:
        return bool(self.grown) or not self.fit.step.grows

    def scores(self) -> HostArray | None:
        return self.evidence[-1] if self.grown and self.evidence else None

    def pieces(self, left: float, rivals: Rivals) -> Iterator[Piece]:
        """Offer a glance at what a layer could add, and then ever larger layers."""
        step = self.fit.step
        if not step.grows:
            return
        before = self.grown.choices.step.neurons if self.grown else 0
        rungs = self.ladder.rungs(before, left)
        if not self.grown and not (rivals.learners and step.chooses_all):
            yield self._piece(rungs[0] if rungs else self.ladder.least(), 0)._replace(needed=True)
        elif self.evidence:
            promise = growing.promise(rivals, self.evidence, bool(self.grown)) if rungs else 0
            yield from (self._piece(rung, promise) for rung in rungs)
        elif rungs and not self.grown:
            work = growing.glance_work(self.blocks.raw)
            if self.ladder.rungs(0, left - 3 * work):  # or it could lead to nothing
                yield Piece(partial(self._glance, rivals), growing.HOPE, work)

    def trained(self, alone: bool) -> Iterator[TrainedDense]:
        if self.grown:
            return itertools.repeat(self.grown, len(self.fit.steps))
        self._guess()
        step = replace(self.fit.step, time_budget=None)
        choices = settle(self.fit, step, self.blocks, self.pilot, search.NEURONS)
        return self._solved(choices, self.fit.steps[:-1], alone)

    def _piece(self, rung: Rung, promise: float) -> Piece:
        return Piece(partial(self._grow, rung), promise, rung.work, again=rung.solving)

    def _guess(self) -> None:
        """Unless one Newton step from the start is exact, find a nearer point to step from."""
        fit, blocks = self.fit, self.blocks
        if blocks.raw.response and not (blocks.objective.is_quadratic or self.has_guessed):
            given = fit.targets, blocks, fit.step, fit.survey.table_rows
            response = fit.passes.call("guess", guessing.guessed, *given).result()
            self.blocks, self.pilot = blocks.responding(response, fit.survey)
            self.has_guessed = True

    def _glance(self, rivals: Rivals) -> None:
        self._guess()
        self.evidence.append(growing.glance(self.fit, self.blocks, self.pilot, rivals.gains))

    def _grow(self, rung: Rung) -> None:
        self._guess()
        choices = settle(self.fit, rung.step, self.blocks, self.pilot, rung.trial_neurons)
        choices = replace(choices, free_precision=choices.free_precision and rung.may_refine)
        why = f"Chose {rung.step.neurons:,} neurons, for the work that they were worth."
        self.grown = next(self._solved(choices.because(why), (), alone=False))
        offers = self.grown.offers()
        self.evidence = [] if offers is None else [*self.evidence[-1:], offers[0]]

    def _solved(
        self, choices: Choices, smaller: Sequence[Fit], alone: bool
    ) -> Iterator[TrainedDense]:
        fit, passes = self.fit, self.fit.passes
        solver = Solver.named(choices.step.solver)
        choices = solver.settle(with_rates(passes, choices) if solver.weighs_costs else choices)
        choices = replace(choices, step=choices.step.settled())
        if alone and fold_terms.may_subtract(fit, choices):
            choices = replace(choices, folds=fit.folds)
        for tried, training in train(passes, choices, self.pilot, [s.settled() for s in smaller]):
            limited = training.solution.limited_by_rounding
            if (limited(_STEEP) if training.refined else limited()) and choices.free_precision:
                choices = choices.finer()
                tried, training = next(train(passes, choices, self.pilot))
            elif training.refined:
                choices = choices.because(
                    "Chose float64 for the preconditioner, as rounding kept the penalty too large."
                )
            yield TrainedDense(fit, choices, training, tried, self.pilot).completed()


LEARNER = DenseLearner
