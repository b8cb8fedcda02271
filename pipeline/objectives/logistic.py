"""The log loss of two classes."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pipeline.numerics.arrays import Array, namespace
from pipeline.objectives.objective import SURE, ClassObjective, Slopes

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor


@dataclass(frozen=True)
class Logistic(ClassObjective):
    """Its one score is the log odds of the second class."""

    @property
    def width(self) -> int:
        return 1

    def loss(self, y: Array, scores: Array) -> Array:
        xp, margin = namespace(y), scores[:, 0] * (y[:, 1] - y[:, 0])
        return xp.log1p(xp.exp(-xp.minimum(abs(margin), SURE))) + xp.maximum(-margin, 0)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        xp = namespace(scores)
        chance = 1 / (1 + xp.exp(-xp.clip(scores, -SURE, SURE)))
        return Slopes.of_log_loss(y[:, 1:], chance, weight)

    def logits(self, scores: Array) -> Array:
        return namespace(scores).concatenate([0 * scores, scores], axis=1)

    def onnx_logits(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return g("Pad", scores, [0, 1, 0, 0])


OBJECTIVE = Logistic
