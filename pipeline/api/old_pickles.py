"""Turn what a pickle of an earlier format holds into the plain values of today's."""

from typing import Any

import numpy as np

from pipeline.data.features import name_of
from pipeline.store import migrations

_Plain = dict[str, Any]
_REGRESSOR = {"keep_wild": False}  # the parameters that a classifier lacks


def stored_model(predictor: object) -> _Plain:
    old = _attributes(predictor)
    return {
        "version": 2,
        "model": _model(old),
        "forms": old["expected"]["forms"],
        "targets": old["expected"]["targets"],
        "missing": old["missing"],
    }


def estimator(state: _Plain) -> _Plain:
    """Convert the attributes of an estimator from before pickles had a `_version`."""
    added = {"grids": None, "refine": None} | ({} if "class_weights" in state else _REGRESSOR)
    state = added | state | migrations.sizes_left_out(state)
    if not isinstance(state.get("_state", {}), dict):
        state["_state"] = _learning(state["_state"])
    return state


def _learning(state: object) -> _Plain:
    old = _attributes(state)
    predictor = old.get("first") or old.get("predictor")
    plain = {"version": 2, **old["task"], "model": predictor and _model(predictor)}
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
