"""Trials are small models that compare layers on a sample, by rows that they leave out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.hidden.draw import piloted_layer
from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics.arrays import HostArray, namespace, to_host
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection, unexplained
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.warp import Warp

# Beyond this many features, trials have no linear neurons and no input is weighted by itself.
MOST_FEATURES = 512
LEFT_OUT_ROWS = 4096
# Of the average. No input is switched off, since all rows may show what a sample does not.
_LEAST_EFFECT = 0.003


@dataclass(frozen=True)
class TrialRows:
    """Trials learn some rows, and may be judged by others in place of leave-one-out error."""

    learned: Rows
    held_back: Rows


@dataclass(frozen=True)
class LayerOption:
    """The search compares these: a kind of layer, with a scaling of its inputs."""

    step: Fit  # with no layer setting left open
    warp: Warp
    weightings: int = 0  # how often the inputs have been weighted

    def __str__(self) -> str:
        step = self.step
        kind = f"gamma {step.gamma:.3g}" if step.gamma else f"{step.weights} weights"
        adapted = ", plasticity" * (step.plasticity not in (None, "off"))
        weighted = f", input weighting {self.weightings}" * (self.weightings > 0)
        return f"{step.activation}, {kind}{adapted}, {step.scaling} scaling{weighted}"


@dataclass(frozen=True)
class Trial:
    """A trial is a small model that was fitted to one option, with its error."""

    option: LayerOption
    error: float
    model: Network

    def weighted(self, rows: TrialRows, unweighted: Warp) -> LayerOption:
        """Weight each input by the root of its effect, so that neurons go where they matter.

        An input that the model misses would be turned down, and so be missed for good. The model's
        errors speak for such inputs.
        """
        sample = rows.learned
        squares = self.model.effects(self.option.warp(sample.x), self.option.step.seed) ** 2
        squares = np.maximum(squares, self._unexplained(sample))
        warp = unweighted.times((squares / (squares.mean() or 1) + _LEAST_EFFECT) ** 0.25)
        return LayerOption(self.option.step, warp, self.option.weightings + 1)

    def _unexplained(self, sample: Rows) -> HostArray:
        some = sample[:: -(-len(sample.x) // LEFT_OUT_ROWS)]
        x = self.option.warp(some.x).astype(self.model.design.shift.dtype)
        errors = ((self.model.on(namespace(x)).outputs(x) - some.y) ** 2).mean(axis=1)
        if some.weight is not None:
            errors = errors * some.weight
        return unexplained.squared_effects(to_host(x), to_host(errors))


def trial(sample: TrialRows, neurons: int, option: LayerOption) -> Trial:
    """Fit so many neurons to `sample`, which is standardised and in float64."""
    small = replace(
        option.step,
        neurons=neurons,
        linear=option.step.linear and sample.learned.x.shape[1] <= MOST_FEATURES,
        plasticity="random" if option.step.plasticity == "cv" else option.step.plasticity,
    )
    rows, held_back = (
        replace(side, x=option.warp(side.x)).astype(small.settled().precision)
        for side in (sample.learned, sample.held_back)
    )
    some = rows[:: -(-len(rows.x) // LEFT_OUT_ROWS)]
    solver = Exact(Design.centred_on(piloted_layer(small, some.x), some.x))
    spectrum = solver.finish(solver.summarise(rows))
    candidate = Candidate(solver.design, spectrum, spectrum.penalties()[::2])
    if len(held_back.x):
        errors = candidate.error_on_new(held_back)
    else:
        errors = candidate.mean_error(candidate.summarise(some))
    solution = selection.choose([candidate], [errors], pooled=True)
    return Trial(option, solution.width_errors[0], solution.model)


def kinds(step: Fit, gammas: Sequence[float]) -> Iterator[Fit]:
    """List the layers that the search may try, given what the step does set."""
    for name in step.activations:
        yield from Neuron.named(name).variants(replace(step, activation=name), gammas)
