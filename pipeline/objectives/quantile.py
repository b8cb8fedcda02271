"""The pinball loss, which makes a model predict quantiles of its target."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.objective import Slopes, ValueObjective

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

# In mean errors. It bounds the curvature of a row that is nearly met, which would pin its cells.
_NEAR = 0.3


@dataclass(frozen=True)
class Quantile(ValueObjective):
    """Each output has a level τ. A residual r costs τ r above the prediction, and (τ - 1) r below.

    Several levels are those of one target, and their predictions are sorted, so they never cross.
    """

    levels: tuple[float, ...] = (0.5,)  # rising. A single one serves every output

    loss_name = "pinball loss"
    metric_titles: ClassVar[Mapping[str, str]] = {
        "pinball_loss": "Pinball loss (lower is better)",
        "coverage": "Share of rows below the quantile, or between the outer ones",
    }
    centres = True

    def of_output(self, output: int) -> Self:
        return replace(self, outputs=1, levels=(self.levels[output % len(self.levels)],))

    def start_on(
        self, mean: HostArray, y: HostArray, offsets: HostArray, weight: HostArray
    ) -> HostArray:
        pairs = zip((y - offsets).T, np.resize(self.levels, self.outputs), strict=True)
        return np.array([np.quantile(*p, method="inverted_cdf", weights=weight) for p in pairs])

    def loss(self, y: Array, scores: Array) -> Array:
        return ((y - scores) * self._descent(y - scores)).sum(axis=1)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        """The loss is straight, so the curvature is that of a parabola with its foot at the target.

        A step is then a weighted mean of residuals, and is short where they are small.
        """
        xp, residual = namespace(y), y - scores
        descent, distance = self._descent(residual) * weight[:, None], abs(residual)
        pull = xp.where(residual == 0, 0.5 * weight[:, None], abs(descent))
        near = _NEAR * distance.sum() / max(distance.size, 1) + 1e-6
        return Slopes(descent, pull / (distance + near))

    def linked(self, scores: Array) -> Array:
        return namespace(scores).sort(scores, axis=1) if self.levels[1:] else scores

    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return g.sorted(scores, self.outputs) if self.levels[1:] else scores

    def metrics(self, y: Array, scores: Array) -> dict[str, Array]:
        values = self.linked(scores)
        if self.levels[1:]:
            covered = (values[:, :1] <= y[:, :1]) & (y[:, :1] <= values[:, -1:])
        else:
            covered = y <= values
        return {
            "pinball_loss": self.loss(y, values) / self.outputs,
            "coverage": covered.mean(axis=1),
        }

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return {"quantile": ("output", np.resize(self.levels, self.outputs))}

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs, tuple(np.unique(arrays["quantile"]).tolist()))

    def _descent(self, residual: Array) -> Array:
        """A row that is met exactly pulls neither way, or tied targets would never be met."""
        xp = namespace(residual)
        return xp.asarray(self.levels, residual.dtype) * (residual != 0) - (residual < 0)


OBJECTIVE = Quantile
