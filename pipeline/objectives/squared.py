"""The squared error, which makes a model predict each target's mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.objective import Slopes, ValueObjective

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor


@dataclass(frozen=True)
class Squared(ValueObjective):
    """Half the squared error of each target. The link is the identity, but for any floor."""

    floor: HostArray | None = None  # for each target, the least prediction: 0 or -inf

    loss_name = "squared error"
    is_quadratic = True

    def loss(self, y: Array, scores: Array) -> Array:
        return ((y - scores) ** 2).sum(axis=1) / 2

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        ones = namespace(y).ones(y.shape, y.dtype)
        return Slopes((y - scores) * weight[:, None], ones * weight[:, None])

    def linked(self, scores: Array) -> Array:
        xp = namespace(scores)
        return scores if self.floor is None else xp.maximum(scores, xp.asarray(self.floor))

    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        if self.floor is None:
            return scores
        return g("Where", g("Less", scores, self.floor), self.floor, scores)  # NaN stays NaN

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return {} if self.floor is None else {"floor": ("output", self.floor)}

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs, arrays.get("floor"))


OBJECTIVE = Squared
