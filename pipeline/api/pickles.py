"""Turn models into the plain values and arrays that their pickles hold, and back.

A pickle names no internal class, so it outlives changes to the code. The schema lists its fields.
"""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from pipeline.errors import InputError
from pipeline.store import models, schema
from pipeline.store.models import ModelRecord

Plain = dict[str, Any]


def of_record(record: ModelRecord) -> Plain:
    return {
        "version": schema.VERSION,
        "model": of_dataset(record.dataset),
        "forms": [of_object(form, schema.FORM) for form in record.forms],
        "targets": record.targets,
        "missing": record.missing,
    }


def record(plain: Plain) -> ModelRecord:
    check_version(plain)
    forms = models.forms(plain["forms"])
    return ModelRecord(dataset(plain["model"]), forms, plain["targets"], plain["missing"])


def of_dataset(model: xr.Dataset) -> Plain:
    def arrays(named: Mapping[Any, xr.DataArray]) -> Plain:
        return {name: (array.dims, array.values) for name, array in named.items()}

    return {
        "variables": arrays(model.data_vars),
        "coordinates": arrays(model.coords),
        "attributes": model.attrs,
    }


def dataset(plain: Plain) -> xr.Dataset:
    return xr.Dataset(plain["variables"], plain["coordinates"], plain["attributes"])


def of_object(value: object, entries: schema.Entries) -> Plain:
    return {name: getattr(value, name) for name in entries}


def check_version(plain: Plain) -> None:
    if plain["version"] > schema.VERSION:
        raise InputError(
            f"This pickle has format version {plain['version']}, from a newer release, and this "
            f"one reads up to {schema.VERSION}. Upgrade this package."
        )
