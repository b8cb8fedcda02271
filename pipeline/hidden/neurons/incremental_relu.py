"""An incremental ReLU neuron gives the larger of its drive and that drive's mean so far."""

import numpy as np

from pipeline.hidden.neurons import relu
from pipeline.hidden.neurons.neuron import Neuron

NEURON = Neuron(
    activate=relu.NEURON.activate,  # where there is no stream, and so no mean
    cuda="drive < *held ? *held : drive",
    with_running_mean=np.maximum,
)
