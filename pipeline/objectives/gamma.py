"""The gamma deviance, for amounts whose spread is proportional to their mean."""

from dataclasses import dataclass

from pipeline.numerics.arrays import Array, namespace
from pipeline.objectives.log_link import Deviance, bounded
from pipeline.objectives.objective import Slopes


@dataclass(frozen=True)
class Gamma(Deviance):
    """With μ = exp(score), the loss is log(μ / y) + y / μ - 1."""

    loss_name = "gamma loss"
    takes = "above 0 (loss=tweedie also takes 0)"

    @property
    def power(self) -> float:
        return 2.0

    def refuses(self, y: Array) -> Array:
        return y <= 0

    def losses(self, y: Array, scores: Array) -> Array:
        xp = namespace(y)
        return scores - xp.log(y) + y * xp.exp(-scores) - 1

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        ratio = y * namespace(y).exp(-bounded(scores))
        return Slopes((ratio - 1) * weight[:, None], ratio * weight[:, None])


OBJECTIVE = Gamma
