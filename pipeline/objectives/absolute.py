"""The absolute error, which makes a model predict each target's median."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pipeline.numerics.arrays import Array, HostArray
from pipeline.objectives.quantile import Quantile


@dataclass(frozen=True)
class Absolute(Quantile):
    """Half the absolute error is the pinball loss of the level 0.5."""

    loss_name = "half absolute error"
    metric_titles: ClassVar[Mapping[str, str]] = {}

    def metrics(self, y: Array, scores: Array) -> dict[str, Array]:
        return {"mae": abs(y - scores).mean(axis=1)}

    def arrays(self) -> dict[str, tuple[str, HostArray]]:
        return {}

    @classmethod
    def stored(cls, outputs: int, arrays: Mapping[str, Any]) -> Self:
        return cls(outputs)


OBJECTIVE = Absolute
