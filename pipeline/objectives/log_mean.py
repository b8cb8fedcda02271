"""The mean under a log link, which `loss="auto"` takes where the inputs' effects multiply."""

from dataclasses import dataclass

from pipeline.numerics.arrays import Array
from pipeline.objectives.log_link import LogLinked
from pipeline.objectives.objective import Slopes
from pipeline.objectives.poisson import Poisson
from pipeline.objectives.squared import Squared


@dataclass(frozen=True)
class LogMean(LogLinked):
    """It is scored by the squared error, and learns by the Poisson loss, which is steadier."""

    loss_name = Squared.loss_name

    def loss(self, y: Array, scores: Array) -> Array:
        return Poisson(self.outputs).loss(y, scores)

    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        return Poisson(self.outputs).slopes(y, scores, weight)


OBJECTIVE = LogMean
