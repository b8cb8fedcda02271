"""Draw the layer that a step's settings describe, for standardised inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.hidden import plasticity, weights
from pipeline.hidden.layer import Layer
from pipeline.hidden.neurons import rbf
from pipeline.hidden.neurons.neuron import Drives, Neuron
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.pooling import stand_ins
from pipeline.numerics.seeds import generator
from pipeline.settings import Fit, Replay, Step
from pipeline.settings.kinds import NEURONS

# Over this much of its drive, a sigmoid goes from 0.1 to 0.9.
_RISE = 2 * np.log(9)
_CLOSE = 1e-3


def blind_layer(step: Step, inputs: int) -> Layer:
    """Draw a layer without seeing any data, as a stream must."""
    if own := Neuron.named(step.activation).blind:
        return _layer(step, own(step, inputs))
    directions = getattr(weights, step.weights)(inputs, step.neurons, generator(step.seed, "layer"))
    bias = generator(step.seed, "bias").standard_normal(step.neurons)
    return _layer(step, Drives(directions, bias))


def rbf_over(step: Replay, low: HostArray, high: HostArray) -> Layer:
    """Spread RBF centres evenly over a range, less `inset` of it at each edge."""
    rng, span = generator(step.seed, "layer"), high - low
    shares = rng.uniform(step.inset, 1 - step.inset, (step.neurons, len(low)))
    return _layer(step, rbf.around(step, low + shares * span, float(span @ span) / 12 or 1))


def piloted_layer(step: Fit, pilot: Array) -> Layer:
    """Draw a layer that a sample of training rows shapes, through centres, pairs or plasticity."""
    if own := Neuron.named(step.activation).piloted:
        return _layer(step, own(step, pilot))
    xp, rng = namespace(pilot), generator(step.seed, "adaptation")
    if step.weights == "pairs":
        points = stand_ins(to_host(pilot), 2 * step.neurons, rng)
        return _between(step, points.reshape(step.neurons, 2, pilot.shape[1]))
    if isinstance(step.plasticity, float):
        return layers_with_means(step, pilot, [step.plasticity])[0]
    layer = blind_layer(step, pilot.shape[1])
    if step.plasticity == "off" or not NEURONS[step.activation].plastic:
        return layer
    means = rng.uniform(*plasticity.MEAN_RANGE, step.neurons)
    slope, bias = plasticity.adapt(pilot, xp.asarray(layer.weights), xp.asarray(means))
    return replace(layer, weights=layer.weights * to_host(slope), bias=to_host(bias))


def layers_with_means(step: Fit, pilot: Array, means: Sequence[float]) -> list[Layer]:
    """Adapt the same directions to each mean output in turn, by intrinsic plasticity."""
    xp, layer = namespace(pilot), blind_layer(step, pilot.shape[1])
    adapted = plasticity.adapt_to_each(pilot, xp.asarray(layer.weights), xp.asarray(means))
    # One mean would make twins of neurons that share a direction, so those keep their random bias.
    offset = layer.bias.copy()
    offset[np.unique(layer.weights, axis=1, return_index=True)[1]] = 0
    return [
        replace(layer, weights=layer.weights * slope, bias=bias + offset)
        for slope, bias in zip(*map(to_host, adapted), strict=True)
    ]


def _layer(step: Step, drives: Drives) -> Layer:
    return Layer(step.activation, *drives, np.arange(len(drives.weights) * step.linear))


def _between(step: Fit, pairs: HostArray) -> Layer:
    """Make each neuron rise from one point of its pair to the other, or at random if equal."""
    first, second = pairs.transpose(1, 2, 0)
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
