"""Draw the layer that a step's settings describe, for standardised inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.hidden import plasticity, weights
from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit, Replay, Step

# Over this much of its drive, a sigmoid goes from 0.1 to 0.9.
_RISE = 2 * np.log(9)
_CLOSE = 1e-3


def blind_layer(step: Step, inputs: int) -> Layer:
    """A layer that has seen no data, as a stream needs."""
    rng = generator(step.seed, "layer")
    if step.activation == "rbf":
        return _rbf(step, rng.standard_normal((step.neurons, inputs)))
    directions = getattr(weights, step.weights)(inputs, step.neurons, rng)
    bias = generator(step.seed, "bias").standard_normal(step.neurons)
    return Layer(step.activation, directions, bias, 0.0, np.arange(inputs * step.linear))


def rbf_over(step: Replay, low: HostArray, high: HostArray) -> Layer:
    """RBF centres spread evenly over a range, less `inset` of it at each edge."""
    rng, span = generator(step.seed, "layer"), high - low
    shares = rng.uniform(step.inset, 1 - step.inset, (step.neurons, len(low)))
    return _rbf(step, low + shares * span, float(span @ span) / 12 or 1)


def piloted_layer(step: Fit, pilot: Array) -> Layer:
    """A layer shaped by a sample of training rows, through RBF centres, pairs or plasticity."""
    xp = namespace(pilot)
    rng = generator(step.seed, "adaptation")
    if step.activation == "rbf":
        chosen = np.resize(rng.permutation(len(pilot)), step.neurons)
        return _rbf(step, to_host(pilot)[chosen].astype(np.float64))
    if step.weights == "pairs":
        return _between(step, to_host(pilot)[rng.integers(len(pilot), size=(step.neurons, 2))])
    if isinstance(step.plasticity, float):
        return layers_with_means(step, pilot, [step.plasticity])[0]
    layer = blind_layer(step, pilot.shape[1])
    if step.plasticity == "off" or step.activation != "sigmoid":
        return layer
    means = rng.uniform(*plasticity.MEAN_RANGE, step.neurons)
    slope, bias = plasticity.adapt(pilot, xp.asarray(layer.weights), xp.asarray(means))
    return replace(layer, weights=layer.weights * to_host(slope), bias=to_host(bias))


def layers_with_means(step: Fit, pilot: Array, means: Sequence[float]) -> list[Layer]:
    """The same directions, adapted to each mean in turn."""
    xp, layer = namespace(pilot), blind_layer(step, pilot.shape[1])
    adapted = plasticity.adapt_to_each(pilot, xp.asarray(layer.weights), xp.asarray(means))
    # One mean would make twins of neurons that share a direction, so those keep their random bias.
    offset = layer.bias.copy()
    offset[np.unique(layer.weights, axis=1, return_index=True)[1]] = 0
    return [
        replace(layer, weights=layer.weights * slope, bias=bias + offset)
        for slope, bias in zip(*map(to_host, adapted), strict=True)
    ]


def _between(step: Fit, pairs: HostArray) -> Layer:
    """Each neuron rises from one row of its pair to the other. Equal rows get a blind one."""
    first, second = pairs.astype(np.float64).transpose(1, 2, 0)
    blind = blind_layer(replace(step, weights="gaussian"), len(first))
    squares = ((second - first) ** 2).sum(axis=0)
    apart = squares > _CLOSE**2
    slopes = _RISE * (second - first) / np.where(apart, squares, 1)
    bias = -(slopes * (first + second)).sum(axis=0) / 2
    return replace(
        blind,
        weights=np.where(apart, slopes, blind.weights),
        bias=np.where(apart, bias, blind.bias),
    )


def _rbf(step: Step, centres: HostArray, variance: float | None = None) -> Layer:
    """Squared distances grow with `variance`, the total over the inputs."""
    inputs = centres.shape[1]
    gamma = step.gamma or 1 / (variance or inputs)
    bias = -gamma * (centres**2).sum(axis=1)
    return Layer("rbf", 2 * gamma * centres.T, bias, gamma, np.arange(inputs * step.linear))
