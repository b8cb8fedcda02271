"""Make a dense layer's inputs from the rows of a table."""

from dataclasses import dataclass

from pipeline.data.features import Features
from pipeline.numerics.arrays import Array, HostArray
from pipeline.numerics.moments import standardised
from pipeline.terms.dense.algebra.warp import Warp


@dataclass(frozen=True)
class InputScaling:
    """This bounds and standardises each feature, and may then bend and weight it."""

    features: Features
    statistics: HostArray  # a row each of low, high, mean, scale and perhaps reach
    warp: Warp | None = None
    precision: str = "float64"

    def __call__(self, block: Array) -> Array:
        return self.scaled(self.features.of(block))

    def scaled(self, x: Array) -> Array:
        """Map rows × features to the layer's inputs."""
        z = standardised(x, self.statistics)
        return (self.warp(z) if self.warp else z).astype(self.precision, copy=False)
