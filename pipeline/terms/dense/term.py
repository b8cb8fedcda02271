"""The dense term of a model: a random layer and its linear neurons, on standardised features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.data.column import Form
from pipeline.data.features import Features
from pipeline.hidden.layer import Layer
from pipeline.model import datasets
from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.numerics.moments import standardised


@dataclass(frozen=True)
class Preprocessing:
    """Makes the layer's inputs from the rows of a table."""

    features: Features
    statistics: HostArray  # a row each of low, high, mean, scale and perhaps reach
    warp: Warp | None
    precision: str = "float64"

    @property
    def means(self) -> HostArray:
        return np.asarray(self.statistics[2])

    def __call__(self, block: Array) -> Array:
        z = standardised(self.features.of(block), self.statistics)
        return (self.warp(z) if self.warp else z).astype(self.precision, copy=False)


@dataclass(frozen=True)
class Dense:
    """Its outputs are the network's, times `scale`, plus `offset`."""

    preprocessing: Preprocessing
    network: Network
    scale: HostArray
    offset: HostArray

    @classmethod
    def stored(cls, step: xr.Dataset, forms: Sequence[Form]) -> "Dense":
        """Read it from a step's variables, for a table with these columns."""
        v = {str(name): array.values for name, array in step.data_vars.items()}
        bend = [v[f"bend_{part}"] for part in ("centre", "width", "mean") if "bend_width" in v]
        parts = ["min", "max", "mean", "scale", *["reach"] * ("input_reach" in v)]
        gain = v.get("input_gain")
        preprocessing = Preprocessing(
            Features.bound(datasets.stored_features(step), forms),
            np.stack([v[f"input_{part}"] for part in parts]),
            None if gain is None else Warp(gain, gain, np.stack(bend) if bend else None),
        )
        network = _network(v, step.attrs["activation"], step.attrs["gamma"])
        return cls(preprocessing, network, np.ones(1), np.zeros(1))

    @property
    def positions(self) -> Sequence[int]:
        return list(self.preprocessing.features.column.tolist())

    @property
    def codes(self) -> Mapping[int, HostArray]:
        return self.preprocessing.features.category_codes

    def on(self, xp: Any) -> "Dense":
        return replace(self, network=self.network.on(xp))

    def outputs(self, block: Array) -> Array:
        xp, outputs = namespace(block), self.network.outputs(self.preprocessing(block))
        return outputs * xp.asarray(self.scale) + xp.asarray(self.offset)


def _network(v: dict[str, HostArray], activation: str, gamma: float) -> Network:
    bias, intercept = v["bias"], v["intercept"]
    if "threshold" in v:  # an incremental ReLU: max(d, t) = t + max(d - t, 0)
        activation, bias = "relu", bias - v["threshold"]
        intercept = intercept + v["threshold"] @ v["beta"]
    layer = Layer(activation, v["weights"], bias, gamma, np.arange(len(v["weights"])))
    beta = np.vstack([v["beta"], v["linear_beta"]])
    return Network(Design(layer, np.zeros(layer.width)), beta, intercept)
