"""Settle what a fit left to `auto`: the scaling, the layer and the size, each with a reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipeline.data.blocks import Blocks, Examples
from pipeline.data.splitting.folds import Folds
from pipeline.settings import Fit
from pipeline.settings.steps import MAX_NEURONS
from pipeline.terms.dense import search, wild_inputs
from pipeline.terms.dense.algebra.costs import Shape
from pipeline.terms.dense.budget import Budget
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.wild_inputs import WildInputs
from pipeline.terms.learner import FitContext

_MOST_PASSES = 40
_SEARCH_SHARE = 1 / 3  # of a time budget


@dataclass(frozen=True)
class Choices:
    """These are a fit's settings once nothing is left to `auto`, with the reasons for them."""

    step: Fit
    blocks: ScaledBlocks
    budget: Budget | None
    free_precision: bool
    passes: int = _MOST_PASSES  # after which the preconditioned solver gives up
    reasons: tuple[str, ...] = ()
    layer_errors: Mapping[str, float] = field(default_factory=dict)
    wild: WildInputs = field(default_factory=WildInputs)
    folds: Folds | None = None  # if the solver is to keep their summaries apart

    @property
    def shape(self) -> Shape:
        return shape_of(self.step, self.blocks.raw)

    @property
    def loo_rows(self) -> int:
        rows, asked = self.blocks.raw.split.train_rows, self.step.loo_rows
        return rows if asked == "all" else min(rows, int(asked))

    def because(self, reason: str) -> "Choices":
        return replace(self, reasons=(*self.reasons, reason))

    def solved_by(self, solver: str) -> "Choices":
        return replace(self, step=replace(self.step, solver=solver))

    def may_refine(self) -> bool:
        """Say whether the fit may be made again in float64, which takes twice as long."""
        budget = self.budget
        return self.free_precision and (
            not budget or 2 * budget.seconds(self.shape, self.loo_rows) < budget.left()
        )

    def finer(self) -> "Choices":
        blocks = replace(self.blocks, precision="float64")
        step = replace(self.step, precision="float64")
        chosen = replace(self, step=step, blocks=blocks, free_precision=False)
        return chosen.because("Chose float64: in float32, rounding kept the penalty too large.")


def shape_of(step: Fit, raw: Blocks) -> Shape:
    """Give the size of the least-squares problem that a step poses on these blocks."""
    features, problem = len(raw.features), raw.problem
    width, weighted = step.neurons + step.linear * features, problem.weight is not None
    return Shape(raw.split.train_rows, features, problem.outputs, width, weighted)


def settle(
    fit: FitContext, blocks: ScaledBlocks, pilot: Examples, budget: Budget | None
) -> Choices:
    """Choose the scaling, the layer and the size, in that order. The solver settles the rest."""
    passes, step = fit.passes, replace(fit.step, time_budget=None)  # the budget now stands for it
    # Among rows that belong together, leave-one-out error falls with any finer fit.
    free = step.solver == step.precision == "auto" and not (step.tf32 or fit.rows_go_together)
    wild = wild_inputs.screen(passes, blocks, pilot)
    if step.scaling == "robust" or (step.scaling == "auto" and step.searches):
        blocks = wild_inputs.tamed(passes, blocks, pilot, wild.inputs)
        wild = replace(wild, bounded=True)
    choices = Choices(step, blocks, budget, free, wild=wild)
    if step.scaling == "robust":
        choices = replace(choices, blocks=replace(blocks, warp=blocks.robust(pilot)))
    if step.searches:
        choices = _with_layer(fit, choices, pilot)
    return _with_size(choices, budget) if budget else choices


def _with_layer(fit: FitContext, choices: Choices, pilot: Examples) -> Choices:
    step, shape, budget = choices.step, choices.shape, choices.budget
    if not budget:
        neurons = search.last_round(shape, step.neurons, shape.cheapest(choices.loo_rows))
    elif search.least_cost(shape) < _SEARCH_SHARE * budget.operations():
        neurons = search.last_round(shape, MAX_NEURONS, _SEARCH_SHARE * budget.operations())
    else:
        return choices.because("Chose the plain layer: comparing others would take too long.")
    unwarped = replace(choices.blocks, warp=None)
    tried = search.search(fit, step, unwarped, pilot, neurons)
    if not budget:
        tried = search.play_off(fit, unwarped, tried, step.neurons, neurons)
    best, errors = tried[0].option, {str(trial.option): trial.error for trial in tried}
    blocks = replace(choices.blocks, warp=best.warp)
    chosen = replace(choices, step=best.step, blocks=blocks, layer_errors=errors)
    error = "error on held-back rows" if fit.rows_go_together else "leave-one-out error"
    return chosen.because(f"Chose the layer with the least {error}: {best}.")


def _with_size(choices: Choices, budget: Budget) -> Choices:
    neurons, why = budget.neurons(choices.shape, choices.step.linear, choices.loo_rows)
    step = replace(choices.step, neurons=neurons)
    return replace(choices, step=step).because(f"Chose {neurons:,} neurons: {why}.")
