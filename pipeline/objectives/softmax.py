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
        xp, gaps = namespace(y), _gaps(scores)
        return xp.log(_odds(gaps).sum(axis=0)) - xp.einsum("ij,ji->i", y, gaps)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        return Slopes.of_log_loss(y, _chances(scores), weight)

    def logits(self, scores: Array) -> Array:
        return scores

    def onnx_logits(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return scores


def _chances(scores: Array) -> Array:
    """Give probabilities that are never 0, quickly enough for every step of training."""
    odds = _odds(_gaps(scores))
    return namespace(scores).ascontiguousarray((odds / odds.sum(axis=0)).T)


def _gaps(scores: Array) -> Array:
    """Give each logit less its row's largest, as classes × rows: short rows reduce slowly."""
    logits = namespace(scores).ascontiguousarray(scores.T)
    return logits - logits.max(axis=0)


def _odds(gaps: Array) -> Array:
    return namespace(gaps).exp(namespace(gaps).maximum(gaps, -SURE))


OBJECTIVE = Softmax
