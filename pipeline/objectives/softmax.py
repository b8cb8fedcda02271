"""The log loss of several classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.numerics.arrays import Array, namespace
from pipeline.objectives.objective import SURE, ClassObjective, Slopes

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor


@dataclass(frozen=True)
class Softmax(ClassObjective):
    """Its scores are the classes' logits."""

    def loss(self, y: Array, scores: Array) -> Array:
        return -namespace(y).log(namespace(y).einsum("ij,ij->i", y, _chances(scores)))

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        return Slopes.of_log_loss(y, _chances(scores), weight)

    def logits(self, scores: Array) -> Array:
        return scores

    def onnx_logits(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return scores


def _chances(scores: Array) -> Array:
    """Give probabilities that are never 0, quickly enough for every step of training."""
    # Classes go down the rows here, as a reduction along a short row is many times slower.
    xp = namespace(scores)
    logits = xp.ascontiguousarray(scores.T)
    odds = xp.exp(xp.maximum(logits - logits.max(axis=0), -SURE))
    return xp.ascontiguousarray((odds / odds.sum(axis=0)).T)


OBJECTIVE = Softmax
