"""Turn the model in a pickle of an earlier format into the plain values of today's."""

from typing import Any

import numpy as np
import xarray as xr

from pipeline.data.features import name_of
from pipeline.errors import InputError
from pipeline.store import coarse_profiles, model_groups, models, schema
from pipeline.store.migrations import flat_models
from pipeline.store.schema import Plain


def record_holder(attributes: Plain) -> Plain:
    """Give the attributes of a `StoredModel` or of `RandomFeatures`."""
    attributes = dict(attributes)
    if old := attributes_of(attributes.pop("_predictor", None)):  # version 1 had no record
        model = {"version": 2, "model": flat_model(old), "missing": old["missing"]}
        attributes["_record"] = old["expected"] | model
    if not (plain := attributes.get("_record")) or is_current(plain):
        return attributes
    flat = _dataset(plain["model"])
    known, about = dict(flat.attrs.get("provenance", {})), models.training_rows(flat)
    method, scaling, rows = (known.pop(name, None) for name in ("method", "scaling", "rows"))
    if "profile_rows" not in about and (method == "fit" or scaling == "running"):
        forms = model_groups.forms(plain["forms"])
        about.update(coarse_profiles.of_scaling(flat, forms, rows, method == "fit"))
    now = {"model": as_groups(plain["model"]), "dataset": about.to_dict("array")}
    return attributes | {"_record": plain | now | {"provenance": known}}


def is_current(plain: Plain) -> bool:
    """Say whether a pickle has today's `version`, and refuse one of a later."""
    if plain["version"] > schema.VERSION:
        raise InputError(
            f"This pickle has format version {plain['version']}, from a newer release, and this "
            f"one reads up to {schema.VERSION}. Upgrade this package."
        )
    return bool(plain["version"] == schema.VERSION)


def as_groups(model: Plain) -> Plain:
    """Describe the groups of a model that was one dataset, with a replay's learner among it."""
    groups = flat_models.as_groups(flat := _dataset(model))
    if "leaves" in flat.attrs:
        state = flat[list({kind for _, kind, _ in flat.attrs["leaves"]})]
        time = flat["time_column"].item() if "time_column" in flat else None
        groups = models.with_learner(groups, state.assign_attrs(time=time))
    return {path: group.to_dict("array") for path, group in groups.items()}


def attributes_of(value: Any) -> Any:
    """Turn this package's objects into dictionaries, whatever their classes have since become."""
    if type(value).__module__.startswith("pipeline."):
        return {name: attributes_of(part) for name, part in vars(value).items()}
    return tuple(map(attributes_of, value)) if isinstance(value, tuple) else value


def features_of(old: Plain) -> list[tuple[str, str, str]]:
    return list(zip(old["sources"], old["parts"], old["levels"], strict=True))


def flat_model(predictor: Plain) -> Plain:
    """Lay out a predictor as the arrays that it was made from."""
    network, features, warp = predictor["network"], predictor["features"], predictor["warp"]
    layer = network["design"]["layer"]
    beta, linear_beta = np.split(network["beta"], [len(layer["bias"])])
    statistics = "input_min", "input_max", "input_mean", "input_scale"
    by_feature = dict(zip(statistics, predictor["statistics"], strict=True))
    if warp:
        by_feature["input_gain"] = warp["gain"]
    if warp and warp["bend"] is not None:
        by_feature |= zip(("bend_centre", "bend_width", "bend_mean"), warp["bend"], strict=True)
    variables = {name: ("feature", values) for name, values in by_feature.items()} | {
        "weights": (("feature", "neuron"), layer["weights"]),
        "bias": ("neuron", layer["bias"]),
        "beta": (("neuron", "output"), beta),
        "linear_beta": (("feature", "output"), linear_beta),
        "intercept": ("output", network["intercept"]),
    }
    if calibration := predictor["calibration"]:
        variables["calibration_slope"] = "term", calibration["slopes"]
        variables["calibration_bias"] = "output", calibration["bias"]
    coordinates = {
        "feature": ("feature", np.array([name_of(each) for each in features_of(features)], object)),
        "feature_column": ("feature", features["sources"]),
        "feature_part": ("feature", features["parts"]),
        "feature_category": ("feature", features["levels"]),
        "output": ("output", predictor["outputs"]),
    }
    link = {"link": predictor["link"]} if predictor["link"] else {}
    attributes = {"activation": layer["activation"], "gamma": layer["gamma"], **link}
    return {"variables": variables, "coordinates": coordinates, "attributes": attributes}


def _dataset(model: Plain) -> xr.Dataset:
    return xr.Dataset(model["variables"], model["coordinates"], model["attributes"])
