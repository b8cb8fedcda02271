"""Digests that tell a stored model from a damaged copy of it."""

import hashlib
import json
from numbers import Real

import xarray as xr

from pipeline.store import schema


def of_model(step: xr.Dataset) -> str:
    """Hash the arrays and the attributes that a step's predictions come from."""
    attributes = schema.hashed(schema.MODEL_ATTRIBUTES, step.attrs)
    formula = [float(value) if isinstance(value, Real) else value for value in attributes]
    return hashlib.sha256(json.dumps([of_arrays(step), *formula]).encode()).hexdigest()


def model_is_whole(step: xr.Dataset) -> bool:
    return bool(step.attrs["digest"] == of_model(step))


def of_arrays(step: xr.Dataset) -> str:
    names = sorted(filter(schema.is_model_variable, map(str, step.variables)))
    hashed = hashlib.sha256()
    for values in (step[name].values for name in names):
        is_float = values.dtype.kind == "f"  # and -0.0 may come back as 0.0
        hashed.update((values + 0).tobytes() if is_float else repr(values.tolist()).encode())
    return hashed.hexdigest()
