"""The arrays of a stored model that both methods share. docs/store.md gives the formula."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from pipeline.data.features import Feature, Features
from pipeline.data.problem import Problem
from pipeline.hidden.layer import Layer
from pipeline.numerics.arrays import HostArray


def labels(values: Sequence[Any]) -> HostArray:
    """Zarr 3 has a stable type for text only through the object dtype."""
    unsigned = isinstance(values[0], int) and max(values) >= 2**63
    return np.array(values, object if isinstance(values[0], str) else "u8" if unsigned else None)


def outputs(problem: Problem) -> HostArray:
    return labels(problem.classes or problem.target_names)


def network(
    layer: Layer, beta: HostArray, intercept: HostArray, features: Features, outputs: HostArray
) -> xr.Dataset:
    inputs, neurons = layer.weights.shape
    linear = np.zeros((inputs, len(outputs)))
    linear[layer.linear] = beta[neurons:]
    return xr.Dataset(
        {
            "weights": (("feature", "neuron"), layer.weights),
            "bias": ("neuron", layer.bias),
            "beta": (("neuron", "output"), beta[:neurons]),
            "linear_beta": (("feature", "output"), linear),
            "intercept": ("output", intercept),
        },
        coords={
            "feature": features.names,
            "feature_column": ("feature", features.sources),
            "feature_part": ("feature", features.parts),
            "feature_category": ("feature", features.levels),
            "output": outputs,
        },
        attrs={"activation": layer.activation, "gamma": layer.gamma},
    )


def stored_features(step: xr.Dataset) -> list[Feature]:
    parts = (step[f"feature_{name}"].values.tolist() for name in ("column", "part", "category"))
    return list(zip(*parts, strict=True))


def confusion(counts: HostArray, problem: Problem) -> xr.DataArray:
    classes = outputs(problem)
    return xr.DataArray(counts, coords={"true": classes, "predicted": classes})
