"""Up to format version 2, a model's variables lay among its step's. Turn those into its groups."""

from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import xarray as xr

from pipeline.store.model_groups import Groups

_FEATURES = "feature", "feature_column", "feature_part", "feature_category"
_DENSE = "input_*", "bend_*", "weights", "bias", "threshold", "beta", "linear_beta", "intercept"
_ALL = *_FEATURES, *_DENSE, "calibration_*", "grid_*", "blend_*", "interval_*"
_ATTRIBUTES = "activation", "gamma", "link"
_OBJECTIVES = {
    None: "squared",
    "linear": "indicators",
    "calibrated": "indicators",
    "logistic": "one_against_rest",
    "softmax": "softmax",
}


def without_model(step: xr.Dataset) -> xr.Dataset:
    """Give all else that the step's group holds."""
    rest = step.drop_vars(set(_names(step, _ALL)) - {"interval_coverage"})
    rest.attrs = {name: value for name, value in step.attrs.items() if name not in _ATTRIBUTES}
    return rest


def as_groups(step: xr.Dataset) -> Groups:
    """Give the groups of a model that predicts what this one did."""
    dense, calibration = _dense(step), _arrays(step, "calibration_*", term="calibration_term")
    features, terms = dense["feature_column"].values, ["dense"]
    name, width = _OBJECTIVES[step.attrs.get("link")], step.sizes["output"]
    root, groups, inputs = {"outputs": ("output", step["output"].values)}, {}, features.tolist()
    if "grid_beta" not in step:
        root |= calibration
    else:
        width, share = step.sizes["grid_output"], step["blend_dense"].values
        grids = _without_prefix(step, "grid_").rename_dims(output="score")
        groups["grids"] = grids.assign(intercept=("score", step["blend_intercept"].values[-width:]))
        inputs += grids["source_column"].values.tolist()
        terms = ["dense"] * bool(share.any()) + ["grids"]
        if calibration:
            name = "logistic" if width == 1 else "softmax"
            dense = dense.assign(calibration | {"share": ("score", share[-width:])})
        elif share.any():
            scaled = ("beta", "linear_beta", "intercept")
            dense = dense.assign({each: dense[each] * share for each in scaled})
    if "interval_scores" in step:
        intervals = _without_prefix(step, "interval_")
        chosen = intervals["feature"].values
        intervals = intervals.drop_vars("feature").rename_dims(input="feature")
        listed = {each: ("feature", dense[each].values[chosen]) for each in _FEATURES}
        scores = intervals["scores"].values  # they were symmetric, and knew no limits
        groups["intervals"] = intervals.assign_coords(listed).assign(
            scores=(("rank", "end", "output"), np.stack([scores, scores], axis=1)),
            limits=(("end", "output"), np.outer([-np.inf, np.inf], np.ones(scores.shape[1]))),
        )
    attributes = {
        "objective": name,
        "terms": terms,
        "inputs": list(dict.fromkeys(inputs)),
        "inputs_with_gaps": features[dense["feature_part"].values == "missing"].tolist(),
    }
    own = xr.Dataset(root | {"intercept": ("score", np.zeros(width))}, attrs=attributes)
    return {"": own, "dense": dense} | groups


def described(step: xr.Dataset) -> list[str]:
    """Put each of a fit's terms into words, as the attribute `made_of` now does."""
    chosen, share, parts = step.attrs["chosen"], float(step.get("dense_share", 1)), []
    if grids := int(step.get("kept_grids", 0)):
        parts.append(f"{grids:,} grids with {int(step['kept_cells']):,} cells")
    neurons = f"{int(step['kept_neurons']):,} {chosen['activation']} neurons"
    part = f"a share of {share:.2g} of " * (share != 1)
    return parts + [f"{part}{neurons} by the {chosen['solver']} solver"] * bool(share)


def _dense(step: xr.Dataset) -> xr.Dataset:
    attributes = {"activation": step.attrs["activation"], "gamma": float(step.attrs["gamma"])}
    dense = xr.Dataset(_arrays(step, *_DENSE), _arrays(step, *_FEATURES), attributes)
    if "threshold" not in dense:
        return dense
    # An incremental ReLU: max(d, t) = t + max(d - t, 0).
    threshold = dense["threshold"].values
    intercept = dense["intercept"] + threshold @ dense["beta"].values
    dense = dense.assign(bias=dense["bias"] - threshold, intercept=intercept)
    return dense.drop_vars("threshold").assign_attrs(activation="relu")


def _without_prefix(step: xr.Dataset, prefix: str) -> xr.Dataset:
    return xr.Dataset(
        {
            name.removeprefix(prefix): ([dim.removeprefix(prefix) for dim in dims], values)
            for name, (dims, values) in _arrays(step, f"{prefix}*").items()
        }
    )


def _arrays(step: xr.Dataset, *patterns: str, **renamed: str) -> dict[str, Any]:
    """Give the dimensions and the values of each variable that matches a pattern."""
    found = {name: step.variables[name] for name in _names(step, patterns)}
    return {n: ([renamed.get(str(d), d) for d in v.dims], v.values) for n, v in found.items()}


def _names(step: xr.Dataset, patterns: tuple[str, ...]) -> list[str]:
    return [n for n in map(str, step.variables) if any(fnmatchcase(n, p) for p in patterns)]
