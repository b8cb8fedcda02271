"""A fold neuron gives the size of its drive."""

import numpy as np

from pipeline.hidden.neurons.neuron import Neuron, elementwise

NEURON = Neuron(activate=elementwise(np.abs), cuda="fabs(drive)")
