"""Define what every objective gives, and find one by its name.

Targets y are rows × outputs, where a class is a row of 0s with one 1. A model's *scores* are the
sum of its terms, rows × `width`, before the link.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.settings.kinds import OBJECTIVES, listed

if TYPE_CHECKING:  # onnx is an extra
    from pipeline.numerics.onnx_graph import Graph, Tensor

# A logit beyond this is as good as certain, and its exponential stays clear of denormal numbers.
SURE = 25
_LEAST_PRIOR = 1e-6
_START_ROUNDS = 12


class Slopes(NamedTuple):
    """The derivatives of the weighted loss by the scores. Both are rows × width."""

    descent: Array  # minus the gradient
    curvature: Array  # the diagonal of the Hessian

    @classmethod
    def of_log_loss(cls, y: Array, chance: Array, weight: Array) -> "Slopes":
        """Give those of a log loss whose scores are the logits of `chance`."""
        return cls((y - chance) * weight[:, None], chance * (1 - chance) * weight[:, None])


@dataclass(frozen=True)
class Objective(ABC):
    """An objective is a loss with its link. Its module names it `OBJECTIVE`."""

    outputs: int  # targets or classes

    loss_name: ClassVar[str]  # of the loss by which a column's importance is measured
    # With a squared error, one Newton step is exact.
    is_quadratic: ClassVar[bool] = False
    # Whether a fit ends by making the training rows' predictions sum to their targets.
    balances: ClassVar[bool] = False
    # Whether it ends by adding the constant that is best for the held-back rows.
    centres: ClassVar[bool] = False
    takes: ClassVar[str] = ""  # the targets that it does not refuse, in words
    # The title of each of `metrics`, by its name. Every task has the usual ones besides.
    metric_titles: ClassVar[Mapping[str, str]] = {}

    @property
    def name(self) -> str:
        return type(self).__module__.rpartition(".")[2]

    @property
    def width(self) -> int:
        """The number of scores for a row."""
        return self.outputs

    def refuses(self, y: Array) -> Array:
        """Mark the targets that are too low for the loss to be defined."""
        return namespace(y).zeros(y.shape, bool)

    def of_output(self, output: int) -> Self:
        """Give the objective of one regression output by itself."""
        return replace(self, outputs=1)

    def suited_to(self, residuals: HostArray) -> Self:
        """Set what follows the targets' spread, from a sample of them less their offsets."""
        return self

    def times(self, unit: HostArray) -> Self:
        """Give the same objective for scores and targets that are so many times as large."""
        return self

    @abstractmethod
    def start(self, mean: HostArray) -> HostArray:
        """Give the best scores that ignore the inputs, for targets with this mean."""

    def start_on(
        self, mean: HostArray, y: HostArray, offsets: HostArray, weight: HostArray
    ) -> HostArray:
        """Give the best constant to add to a sample's offsets. `mean` is that of all targets."""
        start = self.start(mean) - np.average(offsets, 0, weight)
        for _ in range(_START_ROUNDS * (bool(offsets.any()) and not self.is_quadratic)):
            start += self.start(mean) - self.start(
                np.average(self.linked(start + offsets), 0, weight)
            )
        return np.asarray(start)

    def units(self, mean: HostArray, scale: HostArray) -> tuple[HostArray, HostArray]:
        """Give the origin and the unit of the scores that terms learn, for targets like these."""
        return np.zeros(1), np.ones(1)

    def scaled(self, y: Array, origin: Array, unit: Array) -> Array:
        """Give the targets that go with scores in those `units`."""
        return (y - origin) / unit

    @abstractmethod
    def loss(self, y: Array, scores: Array) -> Array:
        """Give each row's loss."""

    @abstractmethod
    def slopes(self, y: Array, scores: Array, weight: Array) -> Slopes:
        """Differentiate each row's loss, times its weight."""

    @abstractmethod
    def linked(self, scores: Array) -> Array:
        """Map scores to rows × outputs: the predicted values, or the probabilities."""

    @abstractmethod
    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        """Add the nodes of `linked` to a graph."""

    def metrics(self, y: Array, scores: Array) -> dict[str, Array]:
        """Give each row's value of the metrics whose means a run reports for this objective."""
        return {}

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        """Give the dimension and the values of each array that the store must keep of it."""
        return {}

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        """Make it again from the values of its `arrays`."""
        return cls(outputs)


@dataclass(frozen=True)
class ValueObjective(Objective):
    """Its scores are in the targets' own units, and terms learn the targets standardised."""

    def start(self, mean: HostArray) -> HostArray:
        return mean

    def units(self, mean: HostArray, scale: HostArray) -> tuple[HostArray, HostArray]:
        return mean, scale

    def linked(self, scores: Array) -> Array:
        return scores

    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return scores


@dataclass(frozen=True)
class ClassObjective(Objective):
    """An objective for classes. Its probabilities are the softmax of its logits."""

    # They multiply the probabilities in deciding on a class, and nowhere else.
    class_weights: HostArray | None = None

    loss_name = "log loss"
    metric_titles: ClassVar[Mapping[str, str]] = {"log_loss": "Log loss (lower is better)"}

    @property
    def is_calibrated(self) -> bool:
        """Whether its probabilities were fitted as such."""
        return True

    @abstractmethod
    def logits(self, scores: Array) -> Array:
        """Map scores to rows × classes."""

    @abstractmethod
    def onnx_logits(self, g: "Graph", scores: "Tensor") -> "Tensor":
        """Add the nodes of `logits` to a graph."""

    def start(self, mean: HostArray) -> HostArray:
        return np.asarray(scores_of(np.log(np.maximum(mean, _LEAST_PRIOR)), self.width))

    def linked(self, scores: Array) -> Array:
        return namespace(scores).exp(log_softmax(self.logits(scores)))

    def onnx(self, g: "Graph", scores: "Tensor") -> "Tensor":
        return g("Softmax", self.onnx_logits(g, scores), axis=1)

    def votes(self, scores: Array) -> Array:
        """Map scores to rows × classes, whose largest is that of the class to predict."""
        xp, logits = namespace(scores), self.logits(scores)
        weights = self.class_weights
        return logits if weights is None else logits + xp.log(xp.asarray(weights))

    def onnx_votes(self, g: "Graph", scores: "Tensor") -> "Tensor":
        logits, weights = self.onnx_logits(g, scores), self.class_weights
        return logits if weights is None else g("Add", logits, np.log(weights))

    def metrics(self, y: Array, scores: Array) -> dict[str, Array]:
        losses = -(log_softmax(self.logits(scores)) * y).sum(axis=1)
        return {"log_loss": losses} if self.is_calibrated else {}

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return (
            {} if self.class_weights is None else {"class_weight": ("output", self.class_weights)}
        )

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs, arrays.get("class_weight"))


def named(name: str) -> type[Objective]:
    """Load an objective that `settings/kinds.py` lists. The name may come from a store."""
    listed(OBJECTIVES, name, "objective")
    kind: type[Objective] = importlib.import_module(f"{__package__}.{name}").OBJECTIVE
    return kind


def scores_of(logits: Array, width: int) -> Array:
    """Map logits, with the classes last, to scores. A single score is the second class's odds."""
    return logits[..., 1:] - logits[..., :1] if width < logits.shape[-1] else logits


def log_softmax(logits: Array) -> Array:
    xp, gaps = namespace(logits), logits - logits.max(axis=1, keepdims=True)
    return gaps - xp.log(xp.exp(gaps).sum(axis=1, keepdims=True))
