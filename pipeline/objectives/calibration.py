"""Class probabilities from least-squares outputs o: softmax(a · o + b · log max(o, FLOOR) + c).

The outputs already estimate probabilities, which the logarithm passes through. The linear term
orders the outputs beyond 0 and 1. Each class has its own c.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.objective import log_softmax

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

FLOOR = 0.01
# A weak prior on each parameter, which keeps them finite when the classes are separable.
_PRIOR_PRECISION = 0.01


@dataclass(frozen=True)
class Calibration:
    """The parameters of that formula."""

    slopes: HostArray  # a and b
    bias: HostArray

    @classmethod
    def fitted(cls, outputs: HostArray, labels: HostArray, weight: HostArray) -> "Calibration":
        """By maximum likelihood. The outputs must be those of a model that has not seen the row."""
        terms, truth = _terms(outputs), labels[:, None] == np.arange(outputs.shape[1])
        share = weight[:, None] / weight.sum()

        def loss(parameters: HostArray) -> tuple[float, HostArray]:
            logs = log_softmax(terms @ parameters[:2] + parameters[2:])
            excess = share * (np.exp(logs) - truth)
            gradient = np.r_[np.einsum("ij,ijk->k", excess, terms), excess.sum(axis=0)]
            prior = _PRIOR_PRECISION / len(outputs) * parameters
            return -(share * truth * logs).sum() + prior @ parameters / 2, gradient + prior

        start = np.r_[0, 1, np.zeros(outputs.shape[1])]
        found = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-10).x
        return cls(found[:2], found[2:])

    def log_probabilities(self, outputs: Array) -> Array:
        xp = namespace(outputs)
        return log_softmax(
            (_terms(outputs) * xp.asarray(self.slopes)).sum(axis=2) + xp.asarray(self.bias)
        )

    def onnx(self, g: "Graph", outputs: "Tensor") -> "Tensor":
        """Add the nodes of `log_probabilities` to a graph."""
        (a, b), logs = self.slopes, g("Log", g("Max", outputs, FLOOR))
        summed = g("Add", g("Add", g("Mul", outputs, a), g("Mul", logs, b)), self.bias)
        return g("LogSoftmax", summed, axis=1)

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        """Give the dimension and the values of each array, by its name in the store."""
        slopes = "calibration_term", self.slopes
        return {"calibration_slope": slopes, "calibration_bias": ("output", self.bias)}

    @classmethod
    def stored(cls, arrays: Mapping[str, Any]) -> "Calibration | None":
        """Make it again, if a group has its arrays."""
        if "calibration_slope" not in arrays:
            return None
        return cls(arrays["calibration_slope"], arrays["calibration_bias"])


def _terms(outputs: Array) -> Array:
    xp = namespace(outputs)
    return xp.stack([outputs, xp.log(xp.maximum(outputs, FLOOR))], axis=2)
