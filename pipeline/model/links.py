"""How a classifier's scores become probabilities."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.objectives.calibration import Calibration, log_softmax
from pipeline.numerics.arrays import Array, HostArray, namespace

# The least share that a class gets from least-squares scores that were not calibrated.
LEAST_SHARE = 1e-3


def _log_of_share(scores: Array) -> Array:
    xp = namespace(scores)
    return xp.log(xp.maximum(scores, LEAST_SHARE / scores.shape[1]))


def _log_of_logistic(scores: Array) -> Array:
    xp = namespace(scores)
    return -xp.maximum(-scores, 0) - xp.log1p(xp.exp(-abs(scores)))


# Each gives the logarithms of the probabilities, before they are scaled to sum to 1.
_UNSCALED: dict[str, Callable[[Array], Array]] = {
    "linear": _log_of_share,
    "logistic": _log_of_logistic,
    "softmax": lambda scores: scores,
}


@dataclass(frozen=True)
class Link:
    name: str  # as the store gives it: calibrated, linear, logistic or softmax
    calibration: Calibration | None = None
    # They multiply the probabilities in deciding on a class, and nowhere else.
    class_weights: HostArray | None = None

    def logits(self, scores: Array) -> Array:
        """Map scores of rows × classes to values whose softmax is the probabilities."""
        if self.calibration:
            return self.calibration.log_probabilities(scores)
        return _UNSCALED[self.name](scores)

    def log_probabilities(self, scores: Array) -> Array:
        logits = self.logits(scores)
        return logits if self.calibration else log_softmax(logits)

    def votes(self, scores: Array) -> Array:
        """Map scores to values whose largest is that of the class to predict."""
        if self.class_weights is None:
            return self.logits(scores) if self.calibration else scores
        xp = namespace(scores)
        return self.logits(scores) + xp.log(xp.asarray(self.class_weights))
