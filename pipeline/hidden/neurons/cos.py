"""A cosine neuron is a random Fourier feature, cos(x · w + b) (Rahimi and Recht, 2007).

With w from N(0, 2 gamma I) and b from U(0, 2π), the mean over the neurons of 2 h(x) h(y) tends to
the Gaussian kernel exp(-gamma ‖x - y‖²).
"""

import numpy as np

from pipeline.hidden.neurons.neuron import Drives, Neuron, each_gamma, elementwise
from pipeline.numerics.seeds import generator
from pipeline.settings import Step


def _draw(step: Step, inputs: int) -> Drives:
    gamma = step.gamma or 1 / inputs  # as for RBF neurons
    normal = generator(step.seed, "layer").standard_normal((step.neurons, inputs)).T
    phases = generator(step.seed, "bias").uniform(0, 2 * np.pi, step.neurons)
    # The frequencies hold the bandwidth, so the drive has no term in ‖x‖².
    return Drives(np.sqrt(2 * gamma) * normal, phases)


NEURON = Neuron(
    activate=elementwise(np.cos),
    cuda="cos(drive)",
    vector=lambda drive: drive.cos(),
    variants=each_gamma,
    blind=_draw,
)
