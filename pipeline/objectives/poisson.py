"""The Poisson deviance, for counts."""

from dataclasses import dataclass

from pipeline.numerics.arrays import Array, namespace
from pipeline.objectives.log_link import Deviance, bounded
from pipeline.objectives.objective import Slopes


@dataclass(frozen=True)
class Poisson(Deviance):
    """With μ = exp(score), the loss is y log(y / μ) - y + μ."""

    loss_name = "Poisson loss"

    @property
    def power(self) -> float:
        return 1.0

    def losses(self, y: Array, scores: Array) -> Array:
        xp = namespace(y)
        return y * (xp.log(abs(y) + (y == 0)) - scores - 1) + xp.exp(scores)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        mean = namespace(y).exp(bounded(scores))
        return Slopes((y - mean) * weight[:, None], mean * weight[:, None])


OBJECTIVE = Poisson
