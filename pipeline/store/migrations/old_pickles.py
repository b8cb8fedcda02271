"""Turn what a pickle of an earlier format holds into the plain values of today's."""

from typing import Any

import numpy as np
import xarray as xr

from pipeline.data.features import name_of
from pipeline.errors import InputError
from pipeline.store import coarse_profiles, model_groups, models, schema
from pipeline.store.migrations import flat_models, stores

_Plain = dict[str, Any]
_REGRESSOR = {"keep_wild": False, "loss": "auto"}  # the parameters that a classifier lacks


def record_holder(attributes: _Plain) -> _Plain:
    """Give the attributes of a `StoredModel` or of `RandomFeatures`."""
    attributes = dict(attributes)
    if old := _attributes(attributes.pop("_predictor", None)):  # version 1 had no record
        model = {"version": 2, "model": _model(old), "missing": old["missing"]}
        attributes["_record"] = old["expected"] | model
    if not (plain := attributes.get("_record")) or _is_current(plain):
        return attributes
    flat = _dataset(plain["model"])
    known, about = dict(flat.attrs.get("provenance", {})), models.training_rows(flat)
    method, scaling, rows = (known.pop(name, None) for name in ("method", "scaling", "rows"))
    if "profile_rows" not in about and (method == "fit" or scaling == "running"):
        forms = model_groups.forms(plain["forms"])
        about.update(coarse_profiles.of_scaling(flat, forms, rows, method == "fit"))
    now = {"model": _groups(flat), "dataset": about.to_dict("array"), "provenance": known}
    return attributes | {"_record": plain | now}


def estimator(attributes: _Plain) -> _Plain:
    """Give an estimator's attributes. Those from before version 3 have no `version`."""
    if "version" in attributes and _is_current(attributes):
        return {name: value for name, value in attributes.items() if name != "version"}
    added = {"grids": None, "refine": None} | ({} if "class_weights" in attributes else _REGRESSOR)
    attributes = added | attributes | stores.sizes_left_out(attributes)
    if state := attributes.get("_state"):
        plain = state if isinstance(state, dict) else _learning(state)
        attributes["_state"] = plain | {
            "model": plain["model"] and _groups(_dataset(plain["model"]))
        }
    return attributes


def _is_current(plain: _Plain) -> bool:
    if plain["version"] > schema.VERSION:
        raise InputError(
            f"This pickle has format version {plain['version']}, from a newer release, and this "
            f"one reads up to {schema.VERSION}. Upgrade this package."
        )
    return bool(plain["version"] == schema.VERSION)


def _dataset(model: _Plain) -> xr.Dataset:
    return xr.Dataset(model["variables"], model["coordinates"], model["attributes"])


def _groups(flat: xr.Dataset) -> _Plain:
    """Describe the groups of a model that was one dataset, with a replay's learner among it."""
    groups = flat_models.as_groups(flat)
    if "leaves" in flat.attrs:
        state = flat[list({kind for _, kind, _ in flat.attrs["leaves"]})]
        time = flat["time_column"].item() if "time_column" in flat else None
        groups = models.with_learner(groups, state.assign_attrs(time=time))
    return {path: group.to_dict("array") for path, group in groups.items()}


def _learning(state: object) -> _Plain:
    old = _attributes(state)
    predictor = old.get("first") or old.get("predictor")
    plain = {**old["task"], "model": predictor and _model(predictor)}
    if "table" in old:
        return plain | {"columns": old["table"]["columns"], "rows": old["table"]["held"]}
    blocks, design = old["blocks"], old["solver"]["design"]
    return plain | {
        "columns": blocks["raw"]["problem"]["table"]["columns"],
        "features": _features(blocks["raw"]["features"]),
        "input_moments": blocks["inputs"],
        "target_moments": blocks["targets"],
        "precision": blocks["precision"],
        "factors": blocks["factors"],
        "warp": blocks["warp"],
        "layer": design["layer"],
        "shift": design["shift"],
        "gram": old["gram"],
        "sound": None,
    }


def _attributes(value: Any) -> Any:
    """Turn this package's objects into dictionaries, whatever their classes have since become."""
    if type(value).__module__.startswith("pipeline."):
        return {name: _attributes(part) for name, part in vars(value).items()}
    return tuple(map(_attributes, value)) if isinstance(value, tuple) else value


def _features(old: _Plain) -> list[tuple[str, str, str]]:
    return list(zip(old["sources"], old["parts"], old["levels"], strict=True))


def _model(predictor: _Plain) -> _Plain:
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
        "feature": ("feature", np.array([name_of(each) for each in _features(features)], object)),
        "feature_column": ("feature", features["sources"]),
        "feature_part": ("feature", features["parts"]),
        "feature_category": ("feature", features["levels"]),
        "output": ("output", predictor["outputs"]),
    }
    link = {"link": predictor["link"]} if predictor["link"] else {}
    attributes = {"activation": layer["activation"], "gamma": layer["gamma"], **link}
    return {"variables": variables, "coordinates": coordinates, "attributes": attributes}
