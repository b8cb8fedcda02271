"""Digests that tell a stored model from a damaged copy of it."""

import hashlib
import json

import xarray as xr

_PREDICTING = (
    *("weights", "bias", "beta", "linear_beta", "intercept", "threshold", "output"),
    *("feature", "input_", "bend_", "calibration_"),
)


def of_model(step: xr.Dataset) -> str:
    """Hash the arrays and the attributes that a step's predictions come from."""
    attributes = step.attrs
    formula = [attributes["activation"], float(attributes["gamma"]), attributes.get("link")]
    return hashlib.sha256(json.dumps([_of_arrays(step), *formula]).encode()).hexdigest()


def model_is_whole(step: xr.Dataset) -> bool:
    """Compare a model with its digest, which in older stores is of the arrays alone."""
    return step.attrs["digest"] in (of_model(step), _of_arrays(step))


def _of_arrays(step: xr.Dataset) -> str:
    names = sorted(name for name in map(str, step.variables) if name.startswith(_PREDICTING))
    hashed = hashlib.sha256()
    for values in (step[name].values for name in names):
        is_float = values.dtype.kind == "f"  # and -0.0 may come back as 0.0
        hashed.update((values + 0).tobytes() if is_float else repr(values.tolist()).encode())
    return hashed.hexdigest()
