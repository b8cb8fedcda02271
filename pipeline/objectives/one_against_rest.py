"""A logistic loss for each class against all others, as the poster's online learner has."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.objective import SURE, ClassObjective, Slopes

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor


@dataclass(frozen=True)
class OneAgainstRest(ClassObjective):
    """Each score is one class's log odds. The probabilities are then scaled to sum to 1."""

    def start(self, mean: HostArray) -> HostArray:
        return np.asarray(super().start(mean) - super().start(1 - mean))

    def loss(self, y: Array, scores: Array) -> Array:
        return -self.logits(scores * (2 * y - 1)).sum(axis=1)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        chance = namespace(y).exp(self.logits(scores.clip(-SURE, SURE)))
        return Slopes.of_log_loss(y, chance, weight)

    def logits(self, scores: Array) -> Array:
        xp = namespace(scores)
        return xp.minimum(scores, 0) - xp.log1p(xp.exp(-abs(scores)))

    def onnx_logits(self, g: "Graph", scores: "Tensor") -> "Tensor":
        rest = g("Log", g("Add", g("Exp", g("Neg", g("Abs", scores))), 1.0))
        return g("Sub", g("Min", scores, 0.0), rest)


OBJECTIVE = OneAgainstRest
