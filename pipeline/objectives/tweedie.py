"""The Tweedie deviance, for sums of claims: mostly 0, and otherwise skewed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.log_link import Deviance, bounded
from pipeline.objectives.objective import Slopes


@dataclass(frozen=True)
class Tweedie(Deviance):
    """With μ = exp(score), a = 1 - p and b = 2 - p, the loss is yᵇ / ab - y μᵃ / a + μᵇ / b."""

    tweedie_power: float = 1.5  # p

    loss_name = "Tweedie loss"

    @property
    def power(self) -> float:
        return self.tweedie_power

    def losses(self, y: Array, scores: Array) -> Array:
        exp, a, b = namespace(y).exp, 1 - self.power, 2 - self.power
        return y**b / (a * b) - y * exp(a * scores) / a + exp(b * scores) / b

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        exp, a, b, scores = namespace(y).exp, 1 - self.power, 2 - self.power, bounded(scores)
        up, down = y * exp(a * scores) * weight[:, None], exp(b * scores) * weight[:, None]
        return Slopes(up - down, b * down - a * up)

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return {"tweedie_power": ("output", np.full(self.outputs, self.power))}

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs, float(np.ravel(arrays["tweedie_power"])[0]))


OBJECTIVE = Tweedie
