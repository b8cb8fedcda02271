"""Describe how a dense layer was trained: its figures, its curves and each column's relevance."""

from collections.abc import Callable, Iterator

import numpy as np
import xarray as xr

from pipeline.data.blocks import Examples
from pipeline.data.words import labels
from pipeline.numerics.arrays import HostArray
from pipeline.settings import is_given
from pipeline.terms.dense.algebra import mean_search
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import Solver, Training
from pipeline.terms.learner import FitContext, Report

_CHOSEN = "solver precision neurons activation weights plasticity gamma scaling"
_RANK_SETTINGS = "oversampling power_iterations rank refine sketch tolerance"
_HELD_BACK = "none: the errors are on held-back rows, as the rows belong together"
_MOST_SHUFFLED = 512  # features
# Each function gives None for a fit without that figure.
FIGURES: dict[str, Callable[[Training], float | None]] = {
    "kept_neurons": lambda fit: len(fit.solution.model.design.layer.bias),
    "rank": lambda fit: len(fit.solution.singular_values),
    "penalty": lambda fit: fit.solution.penalty.item() if len(fit.solution.penalty) == 1 else None,
    "plasticity_mean": lambda fit: mean_search.MEANS[fit.means.best] if fit.means else None,
    "missed": lambda fit: fit.missed.estimate if fit.missed else None,
    "missed_bound": lambda fit: fit.missed.bound if fit.missed else None,
    "passes": lambda fit: len(fit.excesses) or None,
}


def report(
    fit: FitContext,
    choices: Choices,
    training: Training,
    pilot: Examples,
    share: float,
    brief: bool,
) -> Report:
    """Gather all that is stored of the training, for a term with this share in its model."""
    step, columns = training.step, training.blocks.raw.features.column
    solver = Solver.named(step.solver)
    figures = {name: v for name, figure in FIGURES.items() if (v := figure(training)) is not None}
    by_column = {
        name: np.bincount(columns, values, len(fit.raw.columns))
        for name, values in _relevance(fit, training, pilot, brief).items()
    }
    offered = list(dict.fromkeys(fit.raw.features.column.tolist()))
    variables = xr.Dataset(
        dict(_curves(choices, training))
        | {n: ("column", v[offered]) for n, v in by_column.items()},
        {"column": labels([fit.raw.columns[position].name for position in offered])},
        {"leave_one_out": _HELD_BACK if training.held_back else solver.validation(training)},
    )
    summary = f"{figures['kept_neurons']:,} {step.activation} neurons by the {step.solver} solver"
    return Report(
        summary if share == 1 else f"a share of {share:.2g} of {summary}" * (share > 0),
        figures | {"dense_share": share},
        variables,
        {name: getattr(step, name) for name in _CHOSEN.split()},
        choices.reasons,
        list(_notes(training, used=share > 0)),
        dict(enumerate(by_column["relevance"])),
        choices.shape.cheapest(0),
    )


def _notes(training: Training, used: bool) -> Iterator[str]:
    """Yield the notes. How the solver fared matters only if the model `used` its result."""
    step, read = training.step, Solver.named(training.step.solver).reads
    given = [name for name in _RANK_SETTINGS.split() if is_given(getattr(step, name))]
    if unused := [name for name in given if name not in read]:
        yield f"solver={step.solver} ignores {', '.join(unused)}. Set solver=compressive."
    if not used:
        return
    yield from Solver.named(training.abandoned or step.solver).notes(training)
    if training.solution.limited_by_rounding():
        cure = "Set precision=float64" if step.precision == "float32" else "Use solver=pinv"
        yield (
            f"The penalty is as small as {step.precision} rounding allows, and the error was "
            f"still falling. {cure} to see if that limits this model."
        )


def _relevance(
    fit: FitContext, training: Training, pilot: Examples, brief: bool
) -> dict[str, HostArray]:
    """Measure each feature's Σ|βw|, and its effect when shuffled if that is wanted and cheap."""
    network, blocks, found = training.solution.model, training.blocks, {}
    shuffled_only = not network.design.layer.kind.weights_show_relevance
    if shuffled_only or not (brief or len(blocks.raw.features) > _MOST_SHUFFLED):
        found["effect"] = fit.passes.call("relevance", _effects, network, blocks, pilot).result()
    if shuffled_only:
        return found | {"relevance": found["effect"]}
    return found | {"relevance": network.relevance() * (blocks.warp.spread if blocks.warp else 1)}


def _effects(network: Network, blocks: ScaledBlocks, pilot: Examples) -> HostArray:
    return network.effects(blocks.rows(pilot).x, blocks.raw.split.seed)


def _curves(choices: Choices, training: Training) -> Iterator[tuple[str, xr.DataArray]]:
    solution, penalties = training.solution, {"tried_penalty": training.solution.penalties}
    yield "singular_value", xr.DataArray(solution.singular_values, dims="component")
    yield "loo_error", xr.DataArray(solution.loo_error.mean(axis=1), penalties)
    if len(solution.penalty) > 1:
        yield "target_penalty", xr.DataArray(solution.penalty, dims="output")
        yield "target_loo_error", xr.DataArray(solution.loo_error, dims=(*penalties, "output"))
    if len(solution.widths) > 1:
        counts = {"tried_count": solution.widths}
        yield "count_loo_error", xr.DataArray(solution.width_errors, counts)
    if training.means:
        means = {"tried_mean": mean_search.MEANS}
        yield "mean_loo_error", xr.DataArray(training.means.errors, means)
    if errors := choices.layer_errors:
        layers = {"tried_layer": labels(list(errors))}
        yield "layer_loo_error", xr.DataArray(list(errors.values()), layers)
    if excesses := training.excesses:
        yield "excess", xr.DataArray(list(excesses), {"pass": 1 + np.arange(len(excesses))})
