"""Losses. Each turns targets and outputs into the gradients and curvatures of a Newton step.

Targets are rows × targets, and a class is a row of 0s with one 1. Outputs are rows × `width`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace

# A logit beyond this is as good as certain, and its exponential stays clear of denormal numbers.
_SURE = 25
_LEAST_PRIOR = 1e-6


class Slopes(NamedTuple):
    """Both are rows × outputs, and weighted."""

    descent: Array  # minus the loss's gradient
    curvature: Array  # the diagonal of its Hessian


@dataclass(frozen=True)
class Squared:
    """Half the squared error of each target. The link is the identity."""

    width: int
    is_quadratic = True

    def constant(self, mean: HostArray) -> HostArray:
        """Give the best outputs that ignore the inputs, for targets with this mean."""
        return mean

    def each(self, y: Array, outputs: Array) -> Array:
        """Give each row's loss."""
        return ((y - outputs) ** 2).sum(axis=1) / 2

    def slopes(self, y: Array, outputs: Array, weight: Array) -> Slopes:
        ones = namespace(y).ones(y.shape, y.dtype)
        return Slopes((y - outputs) * weight[:, None], ones * weight[:, None])

    def linked(self, outputs: Array) -> Array:
        """Give what the outputs predict, as a column for each of the targets' columns."""
        return outputs


@dataclass(frozen=True)
class Logistic:
    """The log loss of two classes. Its one output is the log odds of the second."""

    width = 1
    is_quadratic = False

    def constant(self, mean: HostArray) -> HostArray:
        return np.diff(np.log(np.maximum(mean, _LEAST_PRIOR)))

    def each(self, y: Array, outputs: Array) -> Array:
        xp, margin = namespace(y), outputs[:, 0] * (y[:, 1] - y[:, 0])
        return xp.log1p(xp.exp(-xp.minimum(abs(margin), _SURE))) + xp.maximum(-margin, 0)

    def slopes(self, y: Array, outputs: Array, weight: Array) -> Slopes:
        chance = _logistic(outputs)
        return Slopes(
            (y[:, 1:] - chance) * weight[:, None], chance * (1 - chance) * weight[:, None]
        )

    def linked(self, outputs: Array) -> Array:
        return namespace(outputs).concatenate([_logistic(-outputs), _logistic(outputs)], axis=1)


@dataclass(frozen=True)
class Softmax:
    """The log loss of several classes, with a logit for each."""

    width: int
    is_quadratic = False

    def constant(self, mean: HostArray) -> HostArray:
        return np.asarray(np.log(np.maximum(mean, _LEAST_PRIOR)))

    def each(self, y: Array, outputs: Array) -> Array:
        return -namespace(y).log(namespace(y).einsum("ij,ij->i", y, self.linked(outputs)))

    def slopes(self, y: Array, outputs: Array, weight: Array) -> Slopes:
        chance = self.linked(outputs)
        return Slopes((y - chance) * weight[:, None], chance * (1 - chance) * weight[:, None])

    def linked(self, outputs: Array) -> Array:
        # Classes go down the rows here, as a reduction along a short row is many times slower.
        xp = namespace(outputs)
        logits = xp.ascontiguousarray(outputs.T)
        odds = xp.exp(xp.maximum(logits - logits.max(axis=0), -_SURE))
        return xp.ascontiguousarray((odds / odds.sum(axis=0)).T)


Loss = Squared | Logistic | Softmax


def loss_for(outputs: int, classes: bool) -> Loss:
    if not classes:
        return Squared(outputs)
    return Logistic() if outputs == 2 else Softmax(outputs)


def _logistic(logits: Array) -> Array:
    xp = namespace(logits)
    return 1 / (1 + xp.exp(-xp.clip(logits, -_SURE, _SURE)))
