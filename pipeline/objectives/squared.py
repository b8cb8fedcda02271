"""The squared error, which makes a model predict each target's mean."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.objective import Objective, Slopes

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor


@dataclass(frozen=True)
class Squared(Objective):
    """Half the squared error of each target. The link is the identity."""

    loss_name = "squared error"
    is_quadratic = True

    def start(self, mean: HostArray) -> HostArray:
        return mean

    def loss(self, y: Array, scores: Array) -> Array:
        return ((y - scores) ** 2).sum(axis=1) / 2

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        ones = namespace(y).ones(y.shape, y.dtype)
        return Slopes((y - scores) * weight[:, None], ones * weight[:, None])

    def linked(self, scores: Array) -> Array:
        return scores

    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return scores


OBJECTIVE = Squared
