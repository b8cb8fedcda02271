"""Digests that tell a stored model from a damaged copy of it."""

import hashlib

import xarray as xr

_PREDICTING = (
    *("weights", "bias", "beta", "linear_beta", "intercept", "threshold", "output"),
    *("feature", "input_", "bend_", "calibration_"),
)


def of_model(step: xr.Dataset) -> str:
    """Of the arrays that predictions come from."""
    names = sorted(name for name in map(str, step.variables) if name.startswith(_PREDICTING))
    hashed = hashlib.sha256()
    for values in (step[name].values for name in names):
        is_float = values.dtype.kind == "f"  # and -0.0 may come back as 0.0
        hashed.update((values + 0).tobytes() if is_float else repr(values.tolist()).encode())
    return hashed.hexdigest()


def model_is_whole(step: xr.Dataset) -> bool:
    """Zarr reads a lost chunk as its fill value, so only the digest shows the loss."""
    return bool(of_model(step) == step.attrs["digest"])
