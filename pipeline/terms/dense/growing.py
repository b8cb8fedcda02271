"""Size a dense layer by the work that is left, and tell from cheap evidence what it promises."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from pipeline.data.blocks import Blocks, Examples
from pipeline.numerics.arrays import HostArray, namespace, to_host
from pipeline.objectives.calibration import Calibration
from pipeline.settings import Fit, is_given
from pipeline.terms.dense import search
from pipeline.terms.dense.algebra import trials
from pipeline.terms.dense.algebra.costs import Footprint, Shape
from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.trials import LayerOption, TrialRows
from pipeline.terms.dense.choices import shape_of
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.trained import offered
from pipeline.terms.learner import FitContext, Rivals

# What a layer promises whose glance does as well as the other terms, and how fast that fades.
HOPE, _FADING = 0.03, 6
_SIZES = (64, 128, 256, 384, 512, 768, 1000, 1500, 2000, 3000, 4000)
_MOST_AT_FIRST, _MOST_BY_EFFORT = 1000, 2000
_SHARE = 0.7  # of the work that is left
_LOO_ROWS = 4096
_GLANCE_NEURONS, _GLANCE_ROWS = 128, 4096
# A glance has no feature for a category with less than this share of the rows.
_RARE = 0.02


@dataclass(frozen=True)
class Rung:
    """A rung is one size of layer, with the operations that it takes."""

    step: Fit
    trial_neurons: int
    solving: float
    work: float  # with the search
    may_refine: bool = False  # whether there is room to solve it again, in float64


class Ladder:
    """A ladder lists the sizes that a fit's dense layer may have."""

    def __init__(self, fit: FitContext, raw: Blocks) -> None:
        self._fit, self._rung = fit, cache(partial(_rung, fit.step, raw))

    def least(self) -> Rung:
        return self._rung(_SIZES[0], False)

    def rungs(self, before: int, left: float) -> list[Rung]:
        """List the sizes that could follow one of `before` neurons, the largest first."""
        fit, found = self._fit, list[Rung]()
        most = 4 * before if fit.step.time_budget else min(4 * before, _MOST_BY_EFFORT)
        most = min(max(most, _MOST_AT_FIRST), max(fit.raw.split.train_rows, _SIZES[0]))
        for neurons in (size for size in _SIZES if 1.9 * before < size <= most):
            rung = self._rung(neurons, True)
            if rung.work > _SHARE * left and not (before or (found and found[-1].step.searches)):
                rung = self._rung(neurons, False)
            if rung.work > _SHARE * left or (neurons > _MOST_AT_FIRST and not _has_room(fit, rung)):
                break
            found.append(replace(rung, may_refine=rung.work + 2 * rung.solving <= left))
        return found[::-1]


def _rung(step: Fit, raw: Blocks, neurons: int, searches: bool) -> Rung:
    loo_rows = step.loo_rows if is_given(step.loo_rows) else _LOO_ROWS
    step = replace(step, neurons=neurons, time_budget=None, loo_rows=loo_rows)
    if step.searches and not searches:
        scaling = "robust" if step.scaling == "auto" else step.scaling
        step = replace(step, weights="gaussian", scaling=scaling)
    shape, small = shape_of(step, raw), min(neurons, search.NEURONS, max(96, neurons // 4))
    solving = shape.cheapest(shape.rows if loo_rows == "all" else int(loo_rows))
    solving += shape.reading(shape.rows) * bool(raw.problem.classes)  # the calibration's pass
    return Rung(step, small, solving, solving + search.least_cost(shape, small) * step.searches)


def _has_room(fit: FitContext, rung: Rung) -> bool:
    shape, exact = shape_of(rung.step, fit.raw), Footprint()
    need = exact.of_layer(shape.width, shape.features) + exact.of_outputs(shape)
    return need < 0.5 * fit.passes.worker_memory()


def promise(rivals: Rivals, evidence: Sequence[HostArray], grown: bool) -> float:
    """Estimate what the next layer adds, from a glance or from the last two layers' scores."""
    falls = [0.0, *map(rivals.fall, evidence)]
    if grown:
        return (falls[-1] - falls[-2]) / 2
    return 1.5 * falls[-1] + HOPE * math.exp(-_FADING * max(rivals.gap(evidence[-1]), 0))


def glance_work(raw: Blocks) -> float:
    rows, features = raw.split.train_rows, len(raw.features)
    small = Shape(
        min(rows, _GLANCE_ROWS), features, raw.problem.outputs, _GLANCE_NEURONS + features
    )
    return rows * 300.0 * len(raw.columns) + 2 * small.exact(_GLANCE_ROWS)


def glance(
    fit: FitContext, blocks: ScaledBlocks, pilot: Examples, gains: Mapping[int, float]
) -> HostArray:
    """Score the held-back rows by a small layer on a sample, with inputs weighted by `gains`."""
    assert fit.held_back
    kept = (blocks.raw.features.parts != "category") | (blocks.inputs.mean >= _RARE)
    kept[blocks.inputs.mean.argmax()] = True
    raw, passes = blocks.raw.keeping(kept), fit.passes
    blocks = replace(blocks, raw=raw, inputs=blocks.inputs[kept], precision="float64")
    weights = np.array([gains.get(column, 0) for column in raw.features.column.tolist()])
    layer = Fit(activation="sigmoid", weights="gaussian", plasticity="off", seed=fit.step.seed)
    given = blocks, fit.held_back.rule, _GLANCE_ROWS
    sample = passes.reduce("glance", raw.holding(test=False), search.sample, operator.add, *given)
    some = replace(pilot, x=pilot.x[:, kept])[:: -(-len(pilot.x) // 1024)]
    found = blocks, some, (weights / (weights.mean() or 1) + 0.01) ** 0.25, layer, sample
    return offered(
        fit, blocks, *passes.call("glance", _glanced, *found, fit.held_back.rows).result()
    )


def _glanced(
    blocks: ScaledBlocks,
    pilot: Examples,
    factors: HostArray,
    layer: Fit,
    sample: Rows,
    table_rows: HostArray,
) -> tuple[Calibration | None, HostArray]:
    option = LayerOption(layer, blocks.robust(pilot).times(factors))
    network = trials.trial(TrialRows(sample, sample[:0]), _GLANCE_NEURONS, option).model
    judges = blocks.raw.examples(table_rows)
    x = option.warp(blocks.rows(judges).x).astype("float32")
    outputs, calibration = to_host(network.on(namespace(x)).outputs(x)).astype(float), None
    if blocks.calibrates:
        some = replace(judges, x=outputs + blocks.centre)[:: -(-len(outputs) // 2048)]
        calibration = Calibration.fitted(some.x, some.y.argmax(axis=1), some.weight)
    return calibration, outputs
