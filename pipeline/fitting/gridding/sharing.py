"""Share a fit's work between its grids and its dense layer, by which of them promises more."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.terms.dense.algebra.costs import Shape
from pipeline.terms.dense.algebra.trials import Entrant, TrialRows
from pipeline.data.blocks import Blocks, Examples
from pipeline.terms.dense import search
from pipeline.terms.dense.budget import Budget
from pipeline.terms.grids.sizes import Sizes
from pipeline.terms.grids.learner import GridFit
from pipeline.system.passes import Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.settings import Fit, is_given

# Operations. A dense fit that costs fewer takes a few seconds, and is always made in full.
_CHEAP = 3e11
# A term is dropped if it explains less than this share of what the other does.
_OUTDONE = 0.6
_TRIAL_NEURONS, _SMALL_NEURONS = 256, 128
# A small dense model has no feature for a category with less than this share of the rows.
_RARE = 0.02
# The most passes of the grids' solver, beside a dense layer and alone.
_PASSES, _PASSES_ALONE = 16, 24
# Of the time that a budget has left: for screening, and then for solving, in both of those cases.
_SCREENING, _SOLVING, _SOLVING_ALONE = 0.25, 0.35, 0.65
_FURTHER_SCREENING = 0.15


@dataclass(frozen=True)
class Shared:
    """The grids, if any, and the dense fit that is to go with them."""

    step: Fit
    blocks: ScaledBlocks
    pilot: Examples
    grids: GridFit | None = None
    dense_counts: bool = True  # if not, it is small, and is stored but not used
    reasons: tuple[str, ...] = ()


def fit_grids(passes: Passes, shared: Shared, offered: Blocks, budget: Budget | None) -> Shared:
    """Screen and solve the grids that the step wants. `offered` still has the constant features."""

    def seconds(share: float) -> float:
        return share * budget.left() if budget else math.inf

    step, blocks, raw = shared.step, shared.blocks, shared.blocks.raw
    if not (sizes := Sizes.of(step, raw)):
        return shared
    positions = list(dict.fromkeys(offered.features.column.tolist()))
    positions += raw.problem.repeating_identifiers() if step.inputs is None else []
    if not (grids := GridFit.screen(passes, blocks, positions, sizes, seconds(_SCREENING))):
        return shared
    features = len(raw.features)
    shape = Shape(raw.split.train_rows, features, raw.problem.outputs, step.neurons + features)
    costly = budget or shape.cheapest(0) > _CHEAP
    if not (costly and step.chooses_all and not sizes.asked):
        return replace(shared, grids=grids.solved(_PASSES, seconds(_SOLVING)))
    dense, sparse = _dense_skill(passes, shared, grids), grids.skill.explained
    both = f"in trials, grids explained {max(sparse, 0):.0%} of the variance"
    both += f" and a dense layer {max(dense, 0):.0%}"
    if sparse < _OUTDONE * dense:
        return replace(shared, grids=grids, reasons=(f"Left the grids unsolved: {both}.",))
    if dense < _OUTDONE * sparse and sparse > 0 and not is_given(step.neurons):
        # More grids make each pass longer, so most of the time is left for the passes.
        if budget and passes.seconds["screen"] < seconds(_FURTHER_SCREENING):
            grids = grids.enlarged(seconds(_FURTHER_SCREENING))
        grids = grids.solved(_PASSES_ALONE, seconds(_SOLVING_ALONE))
        reason = f"Chose grids alone, and stored a small dense model beside them: {both}."
        return replace(_small(shared), grids=grids, dense_counts=False, reasons=(reason,))
    return replace(shared, grids=grids.solved(_PASSES, seconds(_SOLVING)))


def _dense_skill(passes: Passes, shared: Shared, grids: GridFit) -> float:
    """Find the share of the variance that a small layer explains, from the grids' columns."""
    small, gains = _small(shared), grids.gains
    blocks = replace(small.blocks, precision="float64")
    weights = np.array([gains.get(position, 0) for position in blocks.raw.features.column.tolist()])
    warp = blocks.robust(small.pilot).times((weights / (weights.mean() or 1) + 0.01) ** 0.25)
    kinds = [
        replace(shared.step, weights=w, activation=a).settled()
        for w, a in (("ternary", "sigmoid"), ("gaussian", "relu"))
    ]
    rows = search.pilot_rows(passes, blocks, small.pilot)
    return max(passes.map("search", _explained, [Entrant(kind, warp) for kind in kinds], rows))


def _explained(sample: TrialRows, entrant: Entrant) -> float:
    rows = sample.held_back if len(sample.held_back.x) else sample.learned
    weight = 1 + 0 * rows.y[:, 0] if rows.weight is None else rows.weight
    centred = rows.y - weight @ rows.y / weight.sum()
    variance = float((weight @ centred**2).mean() / weight.sum())
    return 1 - entrant.trial(sample, _TRIAL_NEURONS).error / (variance or 1)


def _small(shared: Shared) -> Shared:
    """Shrink the dense fit to one that takes about as long as reading the rows."""
    blocks, pilot = shared.blocks, shared.pilot
    kept = (blocks.raw.features.parts != "category") | (blocks.inputs.mean >= _RARE)
    kept[blocks.inputs.mean.argmax()] = True
    step = replace(
        shared.step, neurons=_SMALL_NEURONS, weights="gaussian", activation="relu", scaling="robust"
    )
    blocks = replace(blocks, raw=blocks.raw.keeping(kept), inputs=blocks.inputs[kept])
    return Shared(
        replace(step.settled(), loo_rows=4096), blocks, replace(pilot, x=pilot.x[:, kept])
    )
