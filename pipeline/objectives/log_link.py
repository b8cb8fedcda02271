"""Define what the objectives share whose scores are the logarithm of the predicted mean."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.objective import Objective

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

TINY = 1e-30


@dataclass(frozen=True)
class LogLinked(Objective):
    """Terms learn its targets over their mean, so their size does not matter to float32."""

    balances = True

    def start(self, mean: HostArray) -> HostArray:
        return np.log(np.where(mean > 0, mean, TINY))

    def units(self, mean: HostArray, scale: HostArray) -> tuple[HostArray, HostArray]:
        return self.start(mean), np.ones(1)

    def scaled(self, y: Array, origin: Array, unit: Array) -> Array:
        return y * namespace(y).exp(-origin)

    def linked(self, scores: Array) -> Array:
        return namespace(scores).exp(scores)

    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return g("Exp", scores)


@dataclass(frozen=True)
class Deviance(LogLinked):
    """Its loss is half the deviance of a target whose variance is a power of its mean."""

    metric_titles: ClassVar[Mapping[str, str]] = {"deviance": "Mean deviance (lower is better)"}
    takes = "of 0 or more"

    @property
    @abstractmethod
    def power(self) -> float: ...

    @abstractmethod
    def losses(self, y: Array, scores: Array) -> Array:
        """Give the loss of each row and target, for scores that are `bounded`."""

    def refuses(self, y: Array) -> Array:
        return y < 0

    def loss(self, y: Array, scores: Array) -> Array:
        return self.losses(y, bounded(scores)).sum(axis=1)

    def metrics(self, y: Array, scores: Array) -> dict[str, Array]:
        return {"deviance": 2 * self.loss(y, scores) / self.outputs}


def bounded(scores: Array) -> Array:
    """Clip scores so that the squares of their exponentials stay normal numbers."""
    limit = 35 if scores.dtype == np.float32 else 280
    return scores.clip(-limit, limit)
