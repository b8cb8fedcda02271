"""Settle what a fit left to `auto`: the scaling and the layer, each with a reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipeline.data.blocks import Blocks, Examples
from pipeline.data.splitting.folds import Folds
from pipeline.settings import Fit
from pipeline.terms.dense import search, wild_inputs
from pipeline.terms.dense.algebra.costs import Rates, Shape
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.wild_inputs import WildInputs
from pipeline.terms.learner import FitContext

_MOST_PASSES = 40


@dataclass(frozen=True)
class Choices:
    """These are a fit's settings once nothing is left to `auto`, with the reasons for them."""

    step: Fit
    blocks: ScaledBlocks
    free_precision: bool  # whether the fit may be made again in float64
    passes: int = _MOST_PASSES  # after which the preconditioned solver gives up
    reasons: tuple[str, ...] = ()
    layer_errors: Mapping[str, float] = field(default_factory=dict)
    wild: WildInputs = field(default_factory=WildInputs)
    folds: Folds | None = None  # if the solver is to keep their summaries apart
    rates: Rates = field(default_factory=Rates)

    @property
    def shape(self) -> Shape:
        return replace(shape_of(self.step, self.blocks.raw), rates=self.rates)

    @property
    def loo_rows(self) -> int:
        rows, asked = self.blocks.raw.split.train_rows, self.step.loo_rows
        return rows if asked == "all" else min(rows, int(asked))

    def because(self, reason: str) -> "Choices":
        return replace(self, reasons=(*self.reasons, reason))

    def solved_by(self, solver: str) -> "Choices":
        return replace(self, step=replace(self.step, solver=solver))

    def finer(self) -> "Choices":
        blocks = replace(self.blocks, precision="float64")
        step = replace(self.step, precision="float64")
        chosen = replace(self, step=step, blocks=blocks, free_precision=False)
        return chosen.because("Chose float64: in float32, rounding kept the penalty too large.")


def shape_of(step: Fit, raw: Blocks) -> Shape:
    """Give the size of the least-squares problem that a step poses on these blocks."""
    features, problem = len(raw.features), raw.problem
    width = step.neurons + step.linear * features
    weighted = problem.weight is not None or bool(raw.response)
    return Shape(raw.split.train_rows, features, problem.outputs, width, weighted)


def settle(
    fit: FitContext, step: Fit, blocks: ScaledBlocks, pilot: Examples, trial_neurons: int
) -> Choices:
    """Choose the scaling, and the layer by trials of this size. The solver settles the rest."""
    # Among rows that belong together, leave-one-out error falls with any finer fit.
    free = step.solver == step.precision == "auto" and not (step.tf32 or fit.rows_go_together)
    wild = wild_inputs.screen(fit.passes, blocks, pilot)
    if step.scaling == "robust" or (step.scaling == "auto" and step.searches):
        blocks = wild_inputs.tamed(fit.passes, blocks, pilot, wild.inputs)
        wild = replace(wild, bounded=True)
    choices = Choices(step, blocks, free, wild=wild)
    if step.scaling == "robust":
        choices = replace(choices, blocks=replace(blocks, warp=blocks.robust(pilot)))
    return _with_layer(fit, choices, pilot, trial_neurons) if step.searches else choices


def _with_layer(fit: FitContext, choices: Choices, pilot: Examples, first: int) -> Choices:
    step, shape, unwarped = choices.step, choices.shape, replace(choices.blocks, warp=None)
    last = search.last_round(shape, step.neurons, shape.cheapest(choices.loo_rows), first)
    tried = search.search(fit, step, unwarped, pilot, first, last)
    tried = search.play_off(fit, unwarped, tried, step.neurons, last)
    best, errors = tried[0].option, {str(trial.option): trial.error for trial in tried}
    blocks = replace(choices.blocks, warp=best.warp)
    chosen = replace(choices, step=best.step, blocks=blocks, layer_errors=errors)
    error = "error on held-back rows" if fit.rows_go_together else "leave-one-out error"
    return chosen.because(f"Chose the layer with the least {error}: {best}.")
