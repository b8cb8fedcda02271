"""The squared error of each class's indicator, as in the papers on extreme learning machines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.calibration import Calibration
from pipeline.objectives.objective import ClassObjective
from pipeline.objectives.squared import Squared

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

# The least share that a class gets from scores that were not calibrated.
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Indicators(ClassObjective):
    """Its scores estimate the classes' shares, but may lie beyond 0 and 1."""

    calibration: Calibration | None = None

    loss_name, is_quadratic = Squared.loss_name, True
    start, units, loss, slopes = Squared.start, Squared.units, Squared.loss, Squared.slopes

    @property
    def is_calibrated(self) -> bool:
        return self.calibration is not None

    def logits(self, scores: Array) -> Array:
        if self.calibration:
            return self.calibration.log_probabilities(scores)
        xp = namespace(scores)
        return xp.log(xp.maximum(scores, _LEAST_SHARE / self.outputs))

    def onnx_logits(self, g: "Graph", scores: "Tensor") -> "Tensor":
        if self.calibration:
            return self.calibration.onnx(g, scores)
        return g("Log", g("Max", scores, _LEAST_SHARE / self.outputs))

    def votes(self, scores: Array) -> Array:
        """Plain scores keep an order that the logits lose where they are clipped."""
        return scores if self._is_plain else super().votes(scores)

    def onnx_votes(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return scores if self._is_plain else super().onnx_votes(g, scores)

    @property
    def _is_plain(self) -> bool:
        return self.calibration is None and self.class_weights is None

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return super().arrays() | (self.calibration.arrays() if self.calibration else {})

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs, arrays.get("class_weight"), Calibration.stored(arrays))


OBJECTIVE = Indicators
