"""Turn models into the plain values and arrays that their pickles hold, and back.

A pickle names no internal class, so it outlives changes to the code. The schema lists its fields.
"""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from pipeline.errors import InputError
from pipeline.store import flat_models, leaves, models, schema
from pipeline.store.model_groups import Groups
from pipeline.store.models import ModelRecord

Plain = dict[str, Any]


def of_record(record: ModelRecord) -> Plain:
    return {
        "version": schema.VERSION,
        "model": of_model(record.model),
        "dataset": _of_dataset(record.dataset),
        "forms": [of_object(form, schema.FORM) for form in record.forms],
        "targets": record.targets,
        "missing": record.missing,
    }


def record(plain: Plain) -> ModelRecord:
    check_version(plain)
    forms = models.forms(plain["forms"])
    about = _dataset(plain["dataset"] if plain["version"] >= 3 else plain["model"])
    return ModelRecord(model(plain), forms, plain["targets"], plain["missing"], about)


def of_model(groups: Groups) -> Plain:
    return {path: _of_dataset(group) for path, group in groups.items()}


def model(plain: Plain) -> Groups:
    """Give the groups of the entry `model`, which was one dataset up to version 2."""
    if plain["version"] >= 3:
        return {path: _dataset(group) for path, group in plain["model"].items()}
    flat = _dataset(plain["model"])
    if "leaves" not in flat.attrs:
        return flat_models.as_groups(flat)
    state = flat[list({kind for _, kind, _ in flat.attrs["leaves"]})]
    time = flat["time_column"].item() if "time_column" in flat else None
    return leaves.serving(flat_models.as_groups(flat), state.assign_attrs(time=time))


def _of_dataset(model: xr.Dataset) -> Plain:
    def arrays(named: Mapping[Any, xr.DataArray]) -> Plain:
        return {name: (array.dims, array.values) for name, array in named.items()}

    return {
        "variables": arrays(model.data_vars),
        "coordinates": arrays(model.coords),
        "attributes": model.attrs,
    }


def _dataset(plain: Plain) -> xr.Dataset:
    return xr.Dataset(plain["variables"], plain["coordinates"], plain["attributes"])


def of_object(value: object, entries: schema.Entries) -> Plain:
    return {name: getattr(value, name) for name in entries}


def check_version(plain: Plain) -> None:
    if plain["version"] > schema.VERSION:
        raise InputError(
            f"This pickle has format version {plain['version']}, from a newer release, and this "
            f"one reads up to {schema.VERSION}. Upgrade this package."
        )
