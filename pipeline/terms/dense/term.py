"""The dense term of a model: a random layer and its linear neurons, on standardised features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from pipeline.data import unseen
from pipeline.data.column import Column, Form
from pipeline.data.features import Features
from pipeline.errors import InputError
from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.objectives.calibration import Calibration
from pipeline.objectives.objective import scores_of
from pipeline.terms import feature_lists
from pipeline.terms.dense import continuing, gradients
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.warp import Warp
from pipeline.terms.dense.input_scaling import InputScaling
from pipeline.terms.further_rows import FurtherRows
from pipeline.terms.term import Term, values

if TYPE_CHECKING:
    from pipeline.numerics.onnx_graph import Graph, Tensor

_STATISTICS = "input_min", "input_max", "input_mean", "input_scale", "input_reach"
_BEND = "bend_centre", "bend_width", "bend_mean"
# In operations: a neuron's activation, and the preparation of a feature.
_NEURON, _FEATURE = 40, 1000
_TILE_ROWS = 128  # are explained at a time, so that their neurons stay in the cache


@dataclass(frozen=True)
class Dense(Term):
    """The dense term's outputs are those of a network, times `scale`, plus `offset`.

    They are its scores, unless it has a calibration. Its scores are then a `share` of the logits.
    """

    scaling: InputScaling
    network: Network
    scale: HostArray = field(default_factory=lambda: np.ones(1))
    offset: HostArray = field(default_factory=lambda: np.zeros(1))
    calibration: Calibration | None = None
    share: HostArray = field(default_factory=lambda: np.ones(1))  # for each score

    @property
    def positions(self) -> Sequence[int]:
        return list(self.scaling.features.column.tolist())

    @property
    def texts(self) -> Sequence[int]:
        return self.scaling.features.texts

    def reading(self, columns: Sequence[Column]) -> Self:
        if not self.texts:
            return self
        features = self.scaling.features.reading(columns)
        return replace(self, scaling=replace(self.scaling, features=features))

    def scores(self, block: Array) -> Array:
        return self._scores(self.network.outputs(self.scaling(block)))

    @property
    def typical(self) -> Mapping[int, float]:
        features, means = self.scaling.features, self.scaling.statistics[2]
        order = means.argsort()  # of a column's categories, the commonest comes last
        values = np.where(features.parts == "category", features.code, means)
        own = order[np.isin(features.parts[order], ("value", "category"))]
        return dict(zip(features.column[own].tolist(), values[own].tolist(), strict=True))

    def contributions(self, block: HostArray, typical: HostArray) -> HostArray:
        """The base is the score at the means of the layer's inputs."""
        columns = self.scaling.features.column
        start = self.network.outputs(np.zeros((1, len(columns))))
        parts = np.zeros((len(block), len(typical) + 1, start.shape[1]))
        for first in range(0, len(block), _TILE_ROWS):
            tile = slice(first, first + _TILE_ROWS)
            own = gradients.by_input(self.network, self.scaling(block[tile]).astype(float))
            np.add.at(parts[tile].swapaxes(0, 1), columns, own.swapaxes(0, 1))
        if self.calibration:
            parts = gradients.carried(self._scores, start, parts)
        else:
            parts *= self.scale
        parts[:, -1] = self._scores(start)
        return parts

    def _scores(self, outputs: Array) -> Array:
        xp = namespace(outputs)
        outputs = outputs * xp.asarray(self.scale) + xp.asarray(self.offset)
        if not self.calibration:
            return outputs
        logits = self.calibration.log_probabilities(outputs)
        return scores_of(logits, len(self.share)) * xp.asarray(self.share)

    def variables(self, forms: Sequence[Form]) -> xr.Dataset:
        """Lay it out with H's shift, the scale and the offset folded into the coefficients."""
        network, warp = self.network, self.scaling.warp
        layer, beta = network.design.layer, network.beta * self.scale
        neurons, intercept = (
            len(layer.bias),
            network.intercept - network.design.shift @ network.beta,
        )
        linear = np.zeros((len(layer.weights), beta.shape[1]))
        linear[layer.linear] = beta[neurons:]
        by_feature = dict(zip(_STATISTICS, self.scaling.statistics, strict=False))
        if warp:
            by_feature["input_gain"] = warp.gain
            by_feature.update(zip(_BEND, () if warp.bend is None else warp.bend, strict=False))
        arrays = {name: ("feature", array) for name, array in by_feature.items()} | {
            "weights": (("feature", "neuron"), layer.weights),
            "bias": ("neuron", layer.bias),
            "beta": (("neuron", "output"), beta[:neurons]),
            "linear_beta": (("feature", "output"), linear),
            "intercept": ("output", intercept * self.scale + self.offset),
        }
        if self.calibration:
            arrays |= self.calibration.arrays() | {"share": ("score", self.share)}
        attributes = {"activation": layer.activation, "gamma": layer.gamma}
        return xr.Dataset(arrays, feature_lists.coordinates(self.scaling.features), attributes)

    @classmethod
    def stored(cls, group: xr.Dataset, forms: Sequence[Form]) -> Self:
        v = values(group)
        bend = np.stack([v[name] for name in _BEND]) if _BEND[0] in v else None
        scaling = InputScaling(
            Features.bound(feature_lists.stored(group), forms),
            np.stack([v[name] for name in _STATISTICS if name in v]),
            Warp(v["input_gain"], v["input_gain"], bend) if "input_gain" in v else None,
        )
        activation, gamma = group.attrs["activation"], group.attrs["gamma"]
        layer = Layer(activation, v["weights"], v["bias"], gamma, np.arange(len(v["weights"])))
        beta = np.vstack([v["beta"], v["linear_beta"]])
        network = Network(Design(layer, np.zeros(layer.width)), beta, v["intercept"])
        share = v.get("share", np.ones(1))
        return cls(scaling, network, calibration=Calibration.stored(v), share=share)

    def onnx(self, g: "Graph", block: "Tensor") -> "Tensor":
        from pipeline.terms.dense import onnx_form  # onnx is an extra

        if self.texts:
            name = self.scaling.features.sources[self.scaling.features.parts == "words"][0]
            raise InputError(
                f"A replay's features of the words in {name!r} "
                "cannot be exported. Export a fit, or leave that column out with --read ignore=."
            )
        outputs = onnx_form.outputs(g, self.network, self.scaling, block)
        if not self.calibration:
            return outputs
        logits = self.calibration.onnx(g, outputs)
        if len(self.share) == 1:
            logits = g("Sub", g.columns(logits, [1]), g.columns(logits, [0]))
        return g("Mul", logits, self.share)

    @property
    def levels(self) -> Mapping[int, Mapping[str, float]]:
        return self.scaling.features.category_levels

    def averaged(self) -> Sequence[unseen.KnownCategories]:
        return unseen.known_categories(self.scaling.features, self.scaling.statistics[2])

    def continued(self, rows: FurtherRows) -> Self:
        """Move the output weights. The layer and the scaling stay."""
        network, scaling = self.network, replace(self.scaling, precision="float64")
        beta, intercept = network.beta * self.scale, network.intercept * self.scale + self.offset
        network = replace(network, beta=beta, intercept=intercept)
        changes = continuing.learned(rows, scaling, network, bool(self.calibration))
        beta, intercept = beta + changes[0] * rows.unit, intercept + changes[1] * rows.unit
        network = replace(network, beta=beta, intercept=intercept)
        return replace(self, network=network, scale=np.ones(1), offset=np.zeros(1))

    def on(self, xp: Any) -> Self:
        return replace(self, network=self.network.on(xp))

    @property
    def summary(self) -> str:
        layer = self.network.design.layer
        return f"{len(layer.bias):,} {layer.activation} neurons"

    @property
    def row_work(self) -> float:
        features, (width, outputs) = len(self.scaling.features), self.network.beta.shape
        return float(width * (2 * (features + outputs) + _NEURON) + _FEATURE * features)

    @property
    def row_values(self) -> int:
        return len(self.network.beta)


TERM = Dense
