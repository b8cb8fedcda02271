"""A rectified linear neuron gives max(drive, 0)."""

import numpy as np

from pipeline.hidden.neurons.neuron import Neuron, elementwise

NEURON = Neuron(
    activate=elementwise(lambda drive, out: np.maximum(drive, 0, out=out)),
    cuda="drive < 0 ? real(0) : drive",
    vector=lambda drive: drive.at_least(0),
)
