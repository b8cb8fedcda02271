"""A tanh neuron gives the hyperbolic tangent of its drive."""

import numpy as np

from pipeline.hidden.neurons.neuron import Neuron, elementwise

NEURON = Neuron(
    activate=elementwise(np.tanh),
    cuda="tanh(drive)",
    vector=lambda drive: 1 - 2 / (1 + drive.exp(times=2)),
)
