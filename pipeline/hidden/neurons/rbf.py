"""A radial basis neuron gives exp(-gamma ‖x - c‖²), for a centre c."""

from pipeline.hidden import exponential
from pipeline.hidden.neurons.neuron import Drives, Neuron, each_gamma
from pipeline.numerics.arrays import Array, HostArray, to_host
from pipeline.numerics.pooling import stand_ins
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit, Step


def around(step: Step, centres: HostArray, variance: float | None = None) -> Drives:
    """Give the neurons with these centres (neurons × inputs), by expanding the square.

    Squared distances grow with `variance`, the total over the inputs, so gamma falls with it.
    """
    inputs = centres.shape[1]
    gamma = step.gamma or 1 / (variance or inputs)
    bias = -gamma * (centres**2).sum(axis=1)
    return Drives(2 * gamma * centres.T, bias, gamma)


def _at_random(step: Step, inputs: int) -> Drives:
    return around(step, generator(step.seed, "layer").standard_normal((step.neurons, inputs)))


def _among_rows(step: Fit, pilot: Array) -> Drives:
    return around(step, stand_ins(to_host(pilot), step.neurons, generator(step.seed, "adaptation")))


NEURON = Neuron(
    activate=exponential.exp,
    # A drive above 0 is rounding, which must not become an overflow.
    cuda="exp(drive > 1 ? real(1) : drive)",
    vector=lambda drive: drive.exp(most=1),
    variants=each_gamma,
    blind=_at_random,
    piloted=_among_rows,
    weights_show_relevance=False,  # they say where a centre is
)
