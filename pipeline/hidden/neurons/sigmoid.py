"""A sigmoid neuron gives the logistic function of its drive, 1 / (1 + exp(-drive))."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.hidden import exponential
from pipeline.hidden.neurons.neuron import Neuron, each_scheme
from pipeline.settings import Fit


def _variants(step: Fit, gammas: Sequence[float]) -> Iterator[Fit]:
    yield from each_scheme(replace(step, plasticity=step.plasticity or "random"), gammas)
    if step.plasticity is None:
        yield replace(step, weights="gaussian", plasticity="off")
    if step.plasticity in (None, "off"):
        yield replace(step, weights="pairs")


NEURON = Neuron(
    activate=exponential.logistic,
    cuda="real(0.5) + real(0.5) * tanh(real(0.5) * drive)",
    vector=lambda drive: 1 / (1 + drive.exp(times=-1)),
    variants=_variants,
)
