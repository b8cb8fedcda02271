"""The Huber loss: squared for small errors and absolute for large ones, so outliers pull less."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.absolute import Absolute
from pipeline.objectives.objective import Slopes, ValueObjective

_START_ROUNDS = 30


@dataclass(frozen=True)
class Huber(ValueObjective):
    """A residual r costs r² / 2 up to δ, and δ (|r| - δ / 2) beyond."""

    delta: HostArray = field(default_factory=lambda: np.ones(1))  # for each target

    loss_name = "Huber loss"
    metrics = Absolute.metrics

    def suited_to(self, residuals: HostArray) -> Self:
        """δ is the median distance from the median, among the rows that lie at any."""
        distances = abs(residuals - np.median(residuals, axis=0)).T
        found = [np.median(own[own > 0]) if own.any() else 1.0 for own in distances]
        return replace(self, delta=np.array(found))

    def times(self, unit: HostArray) -> Self:
        return replace(self, delta=self.delta * unit)

    def of_output(self, output: int) -> Self:
        return replace(self, outputs=1, delta=self.delta[[output % len(self.delta)]])

    def start_on(
        self, mean: HostArray, y: HostArray, offsets: HostArray, weight: HostArray
    ) -> HostArray:
        start = np.median(y - offsets, axis=0)
        for _ in range(_START_ROUNDS):
            descent, curvature = self.slopes(y, offsets + start, weight)
            start += descent.sum(axis=0) / curvature.sum(axis=0)
        return np.asarray(start)

    def loss(self, y: Array, scores: Array) -> Array:
        distance = abs(y - scores)
        near = namespace(y).minimum(distance, namespace(y).asarray(self.delta, y.dtype))
        return (near * (distance - near / 2)).sum(axis=1)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        """Beyond δ, the curvature is that of the parabola with its foot at the target."""
        xp, residual = namespace(y), y - scores
        delta = xp.asarray(self.delta, y.dtype)
        curvature = delta / xp.maximum(abs(residual), delta) * weight[:, None]
        return Slopes(residual * curvature, curvature)

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return {"huber_delta": ("output", self.delta)}

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs, arrays.get("huber_delta", np.ones(outputs)))


OBJECTIVE = Huber
