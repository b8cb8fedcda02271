"""Learn the dense term: settle its choices, solve it, and calibrate it if it tells classes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pipeline.data.blocks import Blocks, Examples
from pipeline.hidden import fused, panels
from pipeline.numerics import columnwise, kernels
from pipeline.settings import Fit, is_given
from pipeline.terms.dense import fold_terms, footprint, reporting, search, threads
from pipeline.terms.dense.algebra import sketches
from pipeline.terms.dense.algebra.trials import LayerOption, TrialRows, trial
from pipeline.terms.dense.budget import Budget
from pipeline.terms.dense.choices import settle, shape_of
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import Solver
from pipeline.terms.dense.solvers.train import train
from pipeline.terms.dense.trained import TrainedDense
from pipeline.terms.learner import Cost, FitContext, Learner, Standing

# Operations. A dense fit that costs fewer takes a few seconds, and is always made in full.
_CHEAP = 3e11
_TRIAL_NEURONS = 256
# A trial has no feature for a category with less than this share of the rows.
_RARE = 0.02
# After a float64 preconditioner, a slighter fall in the error is not worth a second whole fit.
_STEEP = 0.02


@dataclass(frozen=True)
class DenseLearner(Learner):
    """This learns the dense term. It does no work until asked for its promise, or to train."""

    fit: FitContext
    blocks: ScaledBlocks
    pilot: Examples

    title = "a dense layer"
    figures: ClassVar = dict.fromkeys(reporting.FIGURES) | {"kept_neurons": 0, "dense_share": 0.0}
    leaves_rows_out = True

    @classmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost:
        solver, shape = Solver.named(step.solver), shape_of(step, raw)
        rank = f" at rank {step.rank}" if "rank" in solver.reads else ""
        kind = "" if step.searches else f"{step.settled().activation} "
        size = f"{step.neurons:,} {kind}neurons"
        if step.time_budget:
            size = f"within {step.time_budget:g} s"
        loo_rows = shape.rows if step.loo_rows == "all" else int(step.loo_rows)
        work = shape.serial() + solver.work(shape, loo_rows)
        work += search.least_cost(shape) * step.searches
        work += shape.multiplying(raw.split.test_rows, 10)
        return Cost(
            f"{step.solver} fit{rank}, {size}",
            solver.passes(step) + ["calibrate"] * step.calibrates * bool(raw.problem.classes),
            # A large decomposition sets a whole process's BLAS threads, so it needs a worker.
            work if step.neurons < threads.LARGE else math.inf,
            footprint.with_outputs(step, raw),
        )

    @classmethod
    def warm_up(cls, steps: Sequence[Fit], gpu: bool) -> None:
        parts = {(name, s.sketch, s.settled().precision) for s in steps for name in s.activations}
        for activation, sketch, precision in parts:
            tile = np.zeros((2, 4), precision)
            if gpu:
                kernels.compiled(fused.kernel(activation), tile.dtype).compile()
            else:
                panels.warm_up(activation, precision)
                columnwise.warm_up()
            if isinstance(omega := sketches.draw(sketch, 4, 2, 0), sketches.StructuredOmega):
                omega.apply(tile)
                omega.dense()

    @classmethod
    def start(cls, fit: FitContext) -> Self:
        return cls(fit, *ScaledBlocks.of(fit.targets, fit.survey, fit.step))

    @property
    def is_asked_for(self) -> bool:
        return is_given(self.fit.step.neurons)

    @property
    def wants_trial(self) -> bool:
        step = self.fit.step
        costly = step.time_budget or shape_of(step, self.blocks.raw).cheapest(0) > _CHEAP
        return bool(costly and step.chooses_all and step.wanted_grids == "auto")

    def promise(self, gains: Mapping[int, float]) -> float:
        """Fit two small layers to the pilot, with its inputs weighted by their gains."""
        blocks, step = replace(self.blocks, precision="float64"), self.fit.step
        kept = (blocks.raw.features.parts != "category") | (blocks.inputs.mean >= _RARE)
        kept[blocks.inputs.mean.argmax()] = True
        blocks = replace(blocks, raw=blocks.raw.keeping(kept), inputs=blocks.inputs[kept])
        pilot = replace(self.pilot, x=self.pilot.x[:, kept])
        weights = np.array([gains.get(column, 0) for column in blocks.raw.features.column.tolist()])
        warp = blocks.robust(pilot).times((weights / (weights.mean() or 1) + 0.01) ** 0.25)
        options = [
            LayerOption(replace(step, weights=w, activation=a, time_budget=None).settled(), warp)
            for w, a in (("ternary", "sigmoid"), ("gaussian", "relu"))
        ]
        rows = search.pilot_rows(self.fit, blocks, pilot)
        return max(self.fit.passes.map("search", _explained, options, rows))

    def trained(self, standing: Standing) -> Iterator[TrainedDense]:
        fit, passes = self.fit, self.fit.passes
        choices = settle(fit, self.blocks, self.pilot, Budget.measured(fit))
        choices = Solver.named(fit.step.solver).settle(choices)
        choices = replace(choices, step=choices.step.settled())
        if standing is Standing.ALONE and fold_terms.may_subtract(fit, choices):
            choices = replace(choices, folds=fit.folds)
        smaller = [step.settled() for step in fit.steps[:-1]]
        for tried, training in train(passes, choices, self.pilot, smaller):
            limited = training.solution.limited_by_rounding
            if (limited(_STEEP) if training.refined else limited()) and choices.may_refine():
                choices = choices.finer()
                tried, training = next(train(passes, choices, self.pilot))
            elif training.refined:
                choices = choices.because(
                    "Chose float64 for the preconditioner, as rounding kept the penalty too large."
                )
            yield TrainedDense(fit, choices, training, tried, self.pilot).completed()


def _explained(sample: TrialRows, option: LayerOption) -> float:
    rows = sample.held_back if len(sample.held_back.x) else sample.learned
    weight = 1 + 0 * rows.y[:, 0] if rows.weight is None else rows.weight
    centred = rows.y - weight @ rows.y / weight.sum()
    variance = float((weight @ centred**2).mean() / weight.sum())
    return 1 - trial(sample, _TRIAL_NEURONS, option).error / (variance or 1)


LEARNER = DenseLearner
