"""Share a network's outputs among its inputs, by integrated gradients from their means of 0.

A neuron's drive is a sum over the inputs, so its change from the means is shared in proportion to
their parts of the drive's change. With one layer, that is the integral itself.
"""

from collections.abc import Callable

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.dense.algebra.network import Network

# A secant spans at least this, or rounding would decide its slope.
_LEAST_STEP = 1e-7


def by_input(network: Network, z: HostArray) -> HostArray:
    """Map the layer's inputs to rows × inputs × outputs, which sum to outputs(z) - outputs(0)."""
    layer = network.design.layer
    beta, linear = np.split(network.beta, [len(layer.bias)])
    squares = layer.gamma * z * z
    steps = _spanning(z @ layer.weights - squares.sum(axis=1, keepdims=True))
    hidden = np.vstack([layer.bias, layer.bias + steps])
    layer.kind.activate(hidden, np.zeros(len(layer.bias)))
    slopes = (hidden[1:] - hidden[0]) / steps
    pulls = np.stack([(slopes * own) @ layer.weights.T for own in beta.T], axis=2)
    pulls[:, layer.linear] += linear
    return np.asarray(pulls * z[..., None] - squares[..., None] * (slopes @ beta)[:, None])


def carried(
    function: Callable[[HostArray], HostArray], start: HostArray, parts: HostArray
) -> HostArray:
    """Carry the parts (rows × parts × outputs) of a change from `start` through a function of it.

    The outputs change one by one, and each change of the function is shared as that output's is.
    """
    changes, slopes = parts.sum(axis=1), []
    point = start + np.zeros_like(changes)
    for output, step in enumerate(_spanning(changes).T):
        before = function(point)
        point[:, output] += step
        slopes.append((function(point) - before) / step[:, None])
        point[:, output] += changes[:, output] - step
    return np.asarray(parts @ np.stack(slopes, axis=1))


def _spanning(steps: HostArray) -> HostArray:
    return np.where(abs(steps) < _LEAST_STEP, _LEAST_STEP, steps)
