"""A stored model, ready for new rows."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.special import log_expit, softmax

from pipeline.batch.calibration import Calibration
from pipeline.batch.design import Design
from pipeline.batch.network import Model
from pipeline.batch.warp import Warp
from pipeline.data import unseen, words
from pipeline.data.column import Form
from pipeline.data.features import Features
from pipeline.data.parsing.matching import Expected
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.hidden.layer import Layer
from pipeline.model import datasets
from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.numerics.moments import standardised
from pipeline.store import digests, zarr_tree
from pipeline.system.storage import Place

# The least share that a class gets from outputs that were not calibrated.
_LEAST_SHARE = 1e-3


@dataclass(frozen=True)
class Predictor:
    """It works in float64, on blocks of the table whose columns are `expected`."""

    expected: Expected
    missing: Sequence[str] | None
    features: Features
    statistics: HostArray
    warp: Warp | None
    network: Model
    outputs: HostArray  # the classes, or the targets' names
    link: str | None  # None for regression
    calibration: Calibration | None

    @classmethod
    def stored(cls, path: Place, step: str | None) -> tuple[str, "Predictor"]:
        """Of that step, or else of the first that has a model; and the step's name."""
        tree = zarr_tree.read(path, "it")
        steps = [name for name in tree.attrs["settings"]["steps"] if "beta" in tree[name].data_vars]
        if not steps:
            raise InputError(
                f"{path} has no model: sweeps and users' learners keep none. Run a fit."
            )
        if step not in (None, *steps):
            raise InputError(
                f"{path} has no model in a step {step!r}. Choose from: {', '.join(steps)}."
            )
        group = tree.children[step or steps[0]].to_dataset()
        if not digests.model_is_whole(group):
            raise InputError(f"The model in {path} is damaged. Use a whole copy.")
        targets = [column["name"] for column in tree.attrs["columns"] if column["use"] == "target"]
        missing = tree.attrs["settings"]["data"]["reading"]["missing"]
        return step or steps[0], cls.of(group, datasets.stored_forms(tree), targets, missing)

    @classmethod
    def of(
        cls,
        step: xr.Dataset,
        forms: Sequence[Form],
        targets: Sequence[str],
        missing: Sequence[str] | None,
    ) -> "Predictor":
        listed, used = datasets.stored_features(step), set(step["feature_column"].values)
        if lacking := used - {form.name for form in forms}:
            raise InputError(
                f"The model takes {min(lacking)!r}, which no table has. Fit without noise_inputs."
            )
        needed = tuple(f if f.name in used else replace(f, kind="ignored") for f in forms)
        v = {str(name): array.values for name, array in step.data_vars.items()}
        bend = [v[f"bend_{part}"] for part in ("centre", "width", "mean") if "bend_width" in v]
        parts = ["min", "max", "mean", "scale", *["reach"] * ("input_reach" in v)]
        gain = v.get("input_gain")
        slopes = v.get("calibration_slope")
        return cls(
            Expected(needed, "the model", tuple(targets), others_allowed=True),
            missing,
            Features.bound(listed, needed),
            np.stack([v[f"input_{part}"] for part in parts]),
            None if gain is None else Warp(gain, gain, np.stack(bend) if bend else None),
            _network(v, step.attrs["activation"], step.attrs["gamma"]),
            step["output"].values,
            step.attrs.get("link"),
            None if slopes is None else Calibration(slopes, v["calibration_bias"]),
        )

    @property
    def labels(self) -> HostArray:
        """The classes in the type that their source gave them, if that type holds them all."""
        for form in self.expected.forms:
            if form.name in self.expected.targets and form.dtype:
                with suppress(ValueError, OverflowError):
                    typed = self.outputs.astype(form.dtype)
                    if self.outputs.dtype == object or typed.tolist() == self.outputs.tolist():
                        return typed
        return self.outputs

    def unseen(self, table: Table) -> list[str]:
        """A note, if the table has categories that the model does not tell apart."""
        new = unseen.names(self.features, table)
        return [
            f"New to the model, and predicted as the average category: {words.listed(new)}"
        ] * bool(new)

    def gaps(self, table: Table) -> list[str]:
        used = (table.columns[position] for position in set(self.features.column.tolist()))
        gaps = [f"{column.name} ({column.gaps:,})" for column in used if column.gaps]
        return [
            f"Missing, and taken for the mean or the average category: {words.listed(gaps)}"
        ] * bool(gaps)

    def scores(self, block: Array) -> HostArray:
        """A column for each output."""
        known = unseen.known_categories(self.features, self.statistics[2])
        return to_host(unseen.averaged(self._outputs, block, known))

    def _outputs(self, block: Array) -> Array:
        z = standardised(self.features.of(block), self.statistics)
        return self.network.on(namespace(z)).outputs(self.warp(z) if self.warp else z)

    def likeliest(self, scores: HostArray) -> HostArray:
        """Find each row's position in `outputs`. A calibration may reorder the scores."""
        return np.asarray((self.probabilities(scores) if self.calibration else scores).argmax(1))

    def predictions(self, scores: HostArray) -> HostArray:
        """The original labels, or a column for each target."""
        return self.labels[self.likeliest(scores)] if self.link else scores

    def probabilities(self, scores: HostArray) -> HostArray:
        if self.calibration:
            logs = self.calibration.log_probabilities(scores)
        elif self.link == "linear":
            logs = np.log(np.maximum(scores, _LEAST_SHARE / scores.shape[1]))
        else:
            logs = log_expit(scores) if self.link == "logistic" else scores
        shares: HostArray = softmax(logs, axis=1)
        return shares


def _network(v: dict[str, HostArray], activation: str, gamma: float) -> Model:
    bias, intercept = v["bias"], v["intercept"]
    if activation == "incremental_relu":  # max(d, t) = t + max(d - t, 0)
        activation, bias = "relu", bias - v["threshold"]
        intercept = intercept + v["threshold"] @ v["beta"]
    layer = Layer(activation, v["weights"], bias, gamma, np.arange(len(v["weights"])))
    beta = np.vstack([v["beta"], v["linear_beta"]])
    return Model(Design(layer, np.zeros(layer.width)), beta, intercept)
