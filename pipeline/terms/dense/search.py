"""For weights="auto", rounds of trials choose the layer and the scaling of the inputs.

Every kind of layer is tried on the pilot, and the best two again with the other scaling. The last
round tries every kind on inputs weighted by the best model so far. It grows with the fit, since the
best layer for many neurons and rows is often a sharper one.
"""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pipeline.data.blocks import Examples
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.algebra import trials
from pipeline.terms.dense.algebra.costs import Shape
from pipeline.terms.dense.algebra.design import Rows
from pipeline.terms.dense.algebra.network import SHUFFLED_ROWS
from pipeline.terms.dense.algebra.trials import LayerOption, Trial, TrialRows
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.learner import FitContext

NEURONS = 384  # of the first trials, unless the trainer can afford only fewer
_LARGER = (512, 768, 1024, 1536, 2048)
_ROWS_FOR_A_NEURON = 16
_MOST_CELLS = 2**23
_ROUND = 11  # about so many trials
# Of the fit's own cost, for the last round.
_SHARE = 0.4
# Divided by the number of features.
_GAMMAS = (0.25, 1, 3, 9)
# The winner weights the inputs afresh while that lowers the error to this share, up to so often.
_GAIN, _WEIGHTINGS = 0.97, 6
# The sharpest RBF layer has found fine detail if its error is below this share of the next one's.
_DETAIL = 0.85
_PLAY_OFF_NEURONS, _SHARPER = 1024, 3


def search(
    fit: FitContext, step: Fit, blocks: ScaledBlocks, pilot: Examples, fewer: int, neurons: int
) -> list[Trial]:
    """Run the rounds with `fewer` and then so many `neurons`, and give the last, best first."""
    passes = fit.passes
    features, blocks = len(blocks.raw.features), replace(blocks, precision="float64")
    warps = {"robust": blocks.robust(pilot), "standard": Warp.none(features)}
    first, *others = [name for name in warps if step.scaling in (name, "auto")]
    gammas, weighs = [g / features for g in _GAMMAS], 1 < features <= trials.MOST_FEATURES

    def option(kind: Fit, scaling: str) -> LayerOption:
        return LayerOption(replace(kind, scaling=scaling), warps[scaling])

    def weighted(trial: Trial, rows: Handle) -> LayerOption:
        if not weighs:
            return trial.option
        unweighted = warps[trial.option.step.scaling]
        made: LayerOption = passes.call("search", Trial.weighted, trial, rows, unweighted).result()
        return made

    some = pilot[:: max(1, round(len(pilot.x) / (_ROWS_FOR_A_NEURON * fewer)))]
    small = _TrialRound(passes, pilot_rows(fit, blocks, some), min(neurons, fewer))
    small.add(option(kind, first) for kind in trials.kinds(step, gammas[:2]))
    small.add(option(t.option.step, scaling) for t in small.tried[:2] for scaling in others)
    best, last = small.tried[0], small
    if neurons > small.neurons:
        last = _TrialRound(passes, _sampled(fit, blocks, _ROWS_FOR_A_NEURON * neurons), neurons)
    focused = weighted(best, small.rows)
    kinds = trials.kinds(replace(step, scaling=focused.step.scaling), gammas)
    last.add([best.option, *(replace(focused, step=kind) for kind in kinds)])
    error = next(trial.error for trial in last.tried if str(trial.option) == str(best.option))
    while (best := last.tried[0]).error < _GAIN * error and best.option.weightings < _WEIGHTINGS:
        error = best.error
        last.add([weighted(best, last.rows)])
    return last.tried


def play_off(
    fit: FitContext, blocks: ScaledBlocks, tried: list[Trial], neurons: int, trial_neurons: int
) -> list[Trial]:
    """Try the winner again at a larger size, against a sharper RBF layer, if there is detail.

    Narrow neurons must be many to cover the inputs, so a small trial does them no justice.
    """
    size, radial = min(neurons, _PLAY_OFF_NEURONS), (t for t in tried[::-1] if t.option.step.gamma)
    widths = {trial.option.step.gamma or 0: trial for trial in radial}  # the best of each
    rows = min(_ROWS_FOR_A_NEURON * size, _MOST_CELLS // len(blocks.raw.features))
    if len(widths) < 2 or size < 2 * trial_neurons or min(rows, blocks.inputs.rows) < 4 * size:
        return tried
    *_, blunter, sharpest = (widths[gamma] for gamma in sorted(widths))
    if sharpest is tried[0] or sharpest.error > _DETAIL * blunter.error:
        return tried
    final = _TrialRound(fit.passes, _sampled(fit, replace(blocks, precision="float64"), rows), size)
    sharper = replace(sharpest.option.step, gamma=_SHARPER * max(widths))
    final.add([tried[0].option, replace(sharpest.option, step=sharper)])
    return final.tried


@dataclass
class _TrialRound:
    """A round holds trials of one size on the same rows, best first."""

    passes: Passes
    rows: Handle
    neurons: int
    tried: list[Trial] = field(default_factory=list)

    def add(self, options: Iterable[LayerOption]) -> None:
        known = {str(trial.option) for trial in self.tried}
        new = {str(option): option for option in options if str(option) not in known}
        made = self.passes.map("search", trials.trial, list(new.values()), self.rows, self.neurons)
        self.tried = sorted(self.tried + made, key=operator.attrgetter("error"))


def last_round(shape: Shape, neurons: int, operations: float, least: int = NEURONS) -> int:
    """Choose the size of the last round's trials, for a fit of this size and cost."""
    affordable = [
        size
        for size in _LARGER
        if size <= neurons
        and (rows := _ROWS_FOR_A_NEURON * size) <= min(shape.rows, _MOST_CELLS / shape.features)
        and _round_cost(shape, size, rows) <= _SHARE * operations
    ]
    return max(affordable, default=min(neurons, least))


def most_rows(neurons: int) -> int:
    """Count the rows of the largest sample that the search takes for a fit of this size."""
    return _ROWS_FOR_A_NEURON * min(neurons, max(_LARGER))


def least_cost(shape: Shape, neurons: int = NEURONS) -> float:
    """Count the operations of a search whose last round has not grown."""
    features = min(shape.features, trials.MOST_FEATURES)
    weighting = features * replace(shape, width=neurons).multiplying(SHUFFLED_ROWS, 10)
    rows = min(shape.rows, trials.LEFT_OUT_ROWS, _ROWS_FOR_A_NEURON * neurons)
    return 2 * _round_cost(shape, neurons, rows) + weighting


def _round_cost(shape: Shape, neurons: int, rows: int) -> float:
    trial = replace(shape, rows=rows, width=neurons + min(shape.features, trials.MOST_FEATURES))
    return _ROUND * (trial.exact(trials.LEFT_OUT_ROWS) + trial.serial())


def pilot_rows(fit: FitContext, blocks: ScaledBlocks, pilot: Examples) -> Handle:
    """Give the `TrialRows` of the pilot or, where rows go together, of a sample as large."""
    if fit.rows_go_together:
        return _sampled(fit, blocks, len(pilot.x))
    return fit.passes.begin("search", _pilot_alone, blocks, pilot)


def _pilot_alone(blocks: ScaledBlocks, pilot: Examples) -> TrialRows:
    return _with_judges(blocks, blocks.rows(pilot), None)


def _sampled(fit: FitContext, blocks: ScaledBlocks, size: int) -> Handle:
    rule, judges = fit.held_back if fit.held_back and fit.rows_go_together else (HeldBack(0), None)
    training = blocks.raw.holding(test=False)
    rows = fit.passes.reduce("search", training, sample, operator.add, blocks, rule, size)
    return fit.passes.begin("search", _with_judges, blocks, rows, judges)


def sample(blocks: ScaledBlocks, rule: HeldBack, size: int, block: range) -> Rows:
    rows = blocks.sample_without(rule, size, "search", block)
    return blocks.rows(blocks.raw.examples(rows).weighing())


def _with_judges(blocks: ScaledBlocks, learned: Rows, judges: HostArray | None) -> TrialRows:
    if judges is None:
        return TrialRows(learned, learned[:0])
    some = judges[:: -(-len(judges) // trials.LEFT_OUT_ROWS)]
    return TrialRows(learned, blocks.rows(blocks.raw.examples(some)))
