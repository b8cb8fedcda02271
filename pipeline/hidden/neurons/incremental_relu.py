"""An incremental ReLU neuron gives the larger of its drive and that drive's mean so far."""

import numpy as np

from pipeline.hidden.layer import Layer
from pipeline.hidden.neurons import relu
from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics.arrays import HostArray


def _evaluate(layer: Layer, z: HostArray, out: HostArray) -> None:
    """A drive is linear in the row, so the drive of the mean row is the mean of the drives."""
    (rows, means), weights = np.hsplit(z, 2), layer.weights.astype(z.dtype)
    out[:, : len(layer.bias)] = np.maximum(rows @ weights, means @ weights) + layer.bias
    out[:, len(layer.bias) : layer.width] = rows[:, layer.linear]


NEURON = Neuron(
    activate=relu.NEURON.activate,  # where there is no stream, and so no mean
    cuda="drive < *held ? *held : drive",
    with_running_mean=_evaluate,
)
