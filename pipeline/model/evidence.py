"""Sum up the rows that a model has learned, so that further rows can be weighed against them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from pipeline.data.column import Form
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments
from pipeline.terms.further_rows import noise_ratio
from pipeline.terms.recency import Recency
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import values

GROUP = "evidence"
_STATISTICS = "mean", "squares", "low", "high", "baseline"
_RECENCY = "end", "span", "fading", "latest"


@dataclass(frozen=True)
class Evidence:
    """This is what a model's rows amount to. `FurtherRows` explains the last three fields."""

    targets: Moments  # whose bounds are no row's values
    baseline: HostArray  # each target's weighted mean, or each class's share
    factor: float  # that multiplies a sample weight
    recency: Recency | None
    weight: float
    curvature: HostArray | None = None  # None if an earlier release made the model
    noise: float = 1.0

    @classmethod
    def of(cls, targets: ScaledTargets) -> Self:
        """Describe the training rows of these targets."""
        own, factor = targets.targets, 1.0 if targets.factors is None else float(targets.factors[0])
        return cls(own.blurred(), targets.baseline, factor, targets.recency, own.rows)

    @classmethod
    def guessed(cls, targets: Moments) -> Self:
        """Describe the rows of a model that has kept no evidence, from their targets alone."""
        return cls(targets.blurred(), targets.mean, 1.0, None, targets.rows)

    def judged(self, curvature: HostArray, left: float) -> Self:
        """Note the rows' curvature, and the share of their loss that the model has `left`."""
        return replace(self, curvature=np.maximum(curvature, 1e-9), noise=noise_ratio(left))

    def times(self, more: float, recency: Recency | None) -> Self:
        """Describe so many times as many rows of the same kind, which may reach a later time."""
        own, rows = self.targets, round(self.targets.rows * more)
        targets = replace(own, rows=rows, squares=own.squares * more, present=own.present * more)
        return replace(self, targets=targets, recency=recency, weight=self.weight * more)

    def including(
        self, targets: Moments, baseline: HostArray, weight: float, curvature: HostArray
    ) -> Self:
        """Add further rows, whose mean curvature that is."""
        assert self.curvature is not None
        old, both = self.targets, self.targets + targets
        wider, share = both.blurred(), weight / (self.weight + weight)
        low = np.where(both.low < old.low, wider.low, old.low)
        high = np.where(both.high > old.high, wider.high, old.high)
        return replace(
            self,
            targets=replace(both, low=low, high=high),
            baseline=self.baseline + share * (baseline - self.baseline),
            weight=self.weight + weight,
            curvature=self.curvature + share * (curvature - self.curvature),
        )

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        """Lay it out for the store."""
        assert self.curvature is not None
        known, recency = vars(self.targets) | {"baseline": self.baseline}, self.recency
        arrays = {
            "targets": (("statistic", "output"), np.stack([known[name] for name in _STATISTICS])),
            "curvature": ("score", self.curvature),
        }
        attributes = {name: float(getattr(self, name)) for name in ("factor", "weight", "noise")}
        named = {"time": forms[recency.position].name} if recency else {}
        attributes |= {name: float(getattr(recency, name)) for name in _RECENCY if recency}
        return xr.Dataset(arrays, attrs={"rows": int(self.targets.rows), **attributes, **named})

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        """Make it again from its `variables`, for a table with these columns."""
        v, own, names, recency = values(group), group.attrs, [form.name for form in forms], None
        mean, squares, low, high, baseline = v["targets"]
        targets = Moments(own["rows"], mean, squares, low, high, np.full(len(mean), own["rows"]))
        if own.get("time") in names:  # an exported model has only the columns that it reads
            recency = Recency(names.index(own["time"]), *(own[name] for name in _RECENCY))
        weights = own["factor"], recency, own["weight"]
        return cls(targets, baseline, *weights, v["curvature"], own["noise"])
