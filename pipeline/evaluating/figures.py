"""Turn a stored model's scores on new rows into the figures and arrays that a run would store."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from pipeline.model import residuals
from pipeline.numerics.arrays import HostArray
from pipeline.scoring import bands, metrics, two_classes
from pipeline.scoring.metrics import Evaluation, Task
from pipeline.scoring.scores import Score, ValueScore, defined
from pipeline.scoring.two_classes import Margins

_STANDARDISED = ("standardised_rmse", "standardised_mse")
_ABSOLUTE = ("mae", "mean_mae")  # a replay has these, and most fits do not
# These say nothing of which of two models is the better.
UNCOMPARED = frozenset(
    [*_STANDARDISED, *(b for m in metrics.METRICS for b in m.baselines.values() if type(b) is str)]
)


@dataclass(frozen=True)
class TargetStatistics:
    """Baselines and scales come from these statistics of a model's training targets."""

    task: Task
    mean: HostArray
    scale: HostArray | None

    @classmethod
    def of(cls, model: xr.Dataset, whole: Score) -> "TargetStatistics":
        """Where the store lacks the targets' mean, take that of the new rows."""
        if isinstance(main := whole.main, ValueScore):
            task, own = Task.REGRESSION, main.weighted.mean
        else:
            task, own = Task.of(len(main.confusion)), main.weights.sum(axis=1)
        mean = training(model, "mean")
        return cls(task, own if mean is None else mean, training(model, "scale"))

    def figures(self, score: Score) -> dict[str, float]:
        """Compute every metric, by name."""
        scale = np.ones(1) if self.scale is None else self.scale
        found = metrics.of_fit(self.task, Evaluation(score, self.mean, scale))
        found |= {n: float(np.divide(*score.ratios[n])) for n in _ABSOLUTE if n in score.ratios}
        unknown = _STANDARDISED if self.scale is None else ()
        return {name: value for name, value in found.items() if name not in unknown}


def training(model: xr.Dataset, statistic: str) -> HostArray | None:
    """Give the `mean` or the `scale` of a model's training targets, if its store has it."""
    return model[name].values if (name := f"target_{statistic}") in model else None


def plain(figures: Mapping[str, float]) -> dict[str, Any]:
    """Give the figures as JSON can hold them."""
    return {name: defined(value) for name, value in figures.items()}


def arrays(model: xr.Dataset, score: Score, margins: Margins | None) -> xr.Dataset:
    """Lay out the curves, working points, confusion matrix or residuals, as in a fit's store."""
    outputs, main = model["output"].values, score.main
    named = {"positive": model.attrs["positive"]} if "positive" in model.attrs else {}
    made = xr.Dataset(bands.arrays(score.tallies, len(outputs)), {"output": outputs}, named)
    if margins is None:
        return made.assign(residuals.arrays(main.sample))
    made["confusion"] = two_classes.confusion(main.confusion, outputs)
    return made.assign(dict(two_classes.arrays(main, margins)))
