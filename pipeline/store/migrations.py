"""Bring a store of any format version up to the current one, in memory, as it is read."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from pipeline.numerics.arrays import HostArray
from pipeline.store import flat_models, model_groups, schema

# The root attribute that keeps the settings without those that reading filled in.
AS_WRITTEN = "settings_as_written"


def upgraded(tree: xr.DataTree) -> xr.DataTree:
    """Turn a store into today's form, and fill in the entries that it lacks."""
    if tree.attrs["format_version"] < 3:
        tree = _to_version_3(tree)
    root = schema.filled(schema.ROOT, {str(name): value for name, value in tree.attrs.items()})
    tree.attrs = root | {
        "data": schema.filled(schema.DATA, root["data"]),
        "columns": [schema.filled(schema.COLUMN, column) for column in root["columns"]],
        "settings": schema.filled_workflow(root["settings"]),
        AS_WRITTEN: root["settings"],
    }
    return tree


def upgraded_leaves(leaves: dict[str, HostArray]) -> dict[str, HostArray]:
    """Make the inputs' extent from their moments, which a learner of version 1 may have instead."""
    from pipeline.stream.extent import Extent  # it imports Numba, which only a replay needs

    if "learner.scaling.present" not in leaves:
        return leaves
    moments = (leaves[f"learner.scaling.{name}"] for name in ("present", "offset", "squares"))
    extent = Extent.of_moments(*moments)
    return leaves | {
        "learner.scaling.extent.columns": extent.columns,
        "learner.scaling.extent.early": extent.early,
    }


def has_outline(root: Mapping[str, Any], steps: set[str]) -> bool:
    """Check the keys of a root that its checksum leaves out, as it may in version 1."""
    return (
        root["format_version"] == 1
        and root.keys() >= schema.required(schema.ROOT)
        and set(root["data"]) >= schema.required(schema.DATA)
        and all(set(column) >= schema.required(schema.COLUMN) for column in root["columns"])
        and set(root["settings"]["steps"]) == steps
        and set(root["settings"]["data"]) >= schema.required(schema.SETTINGS["Data"])
        and "missing" in root["settings"]["data"]["reading"]
    )


def sizes_left_out(settings: Mapping[str, Any]) -> dict[str, None]:
    """Find a fit's sizes that equal their defaults, which up to version 2 meant left out."""
    usual = {"neurons": 1000, "rank": 200, "refine": 0}
    return {name: None for name, size in usual.items() if settings.get(name, size) == size}


def _to_version_3(tree: xr.DataTree) -> xr.DataTree:
    """Give each model its groups, and mark the sizes that solver="auto" was free to choose."""
    for step in tree.attrs["settings"]["steps"].values():
        if (settings := step.get("step", step)).get("solver") == "auto":
            settings.update(sizes_left_out(settings))
    groups = {node.path: node.to_dataset(inherit=False) for node in tree.subtree}
    for path, step in list(groups.items()):
        if "beta" not in step or "digest" not in step.attrs:
            continue
        rest = flat_models.without_model(step)
        if step.attrs["method"] == "fit":
            rest.attrs["made_of"] = flat_models.described(step)
        groups |= model_groups.with_model(path, rest, flat_models.as_groups(step))
        if not flat_models.is_whole(step, tree.attrs["format_version"]):
            groups[path].attrs["digest"] = "damaged"
    return xr.DataTree.from_dict(groups)
