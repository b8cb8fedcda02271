"""Bring a store of any format version up to the current one, in memory, as it is read."""

import copy
import json
from collections.abc import Iterator, Mapping
from typing import Any

import xarray as xr

from pipeline.store import coarse_profiles, leaves, model_groups, schema
from pipeline.store.migrations import flat_models, learners

_RENAMED_SOLVER = '"halko"', '"compressive"'


def upgraded(tree: xr.DataTree) -> xr.DataTree:
    """Turn a store into today's form, and fill in the entries that it lacks."""
    root = schema.filled(schema.ROOT, {str(name): value for name, value in tree.attrs.items()})
    root["data"] = schema.filled(schema.DATA, root["data"])
    root["columns"] = [schema.filled(schema.COLUMN, column) for column in root["columns"]]
    root["settings"] = as_understood_by(root, root["settings"])
    for kind, settings in _levels(root["settings"]):
        settings.update(schema.filled(schema.SETTINGS[kind], settings))
    tree.attrs = root
    return _to_version_3(tree) if root["format_version"] < 3 else tree


def as_understood_by(root: Mapping[str, Any], workflow: Mapping[str, Any]) -> dict[str, Any]:
    """Say what a workflow's settings meant to the release that wrote a store with this root."""
    understood = copy.deepcopy(dict(workflow))
    for kind, settings in _levels(understood) if root["format_version"] < 3 else ():
        if kind == "Data" and settings.get("time") == "auto":
            settings["time"] = None
        if kind == "Fit" and settings["solver"] == "auto":
            settings.update(sizes_left_out(settings))
        if kind == "Fit" and settings["sketch"] == "auto":
            settings["sketch"] = "gaussian"
        for key in {"solver", "grid"} & settings.keys():  # that solver had the other's name
            settings[key] = json.loads(json.dumps(settings[key]).replace(*_RENAMED_SOLVER))
        # No fit learned its test rows. The fit workflow asks for that beside its own split.
        if kind == "Fit" and (not settings.get("refit") or settings["test_fraction"] == 0.2):
            settings["refit"] = None
    return understood


def sizes_left_out(settings: Mapping[str, Any]) -> dict[str, None]:
    """Find a fit's sizes that equal their defaults, which up to version 2 meant left out."""
    usual = {"neurons": 1000, "rank": 200, "refine": 0}
    return {name: None for name, size in usual.items() if settings.get(name, size) == size}


def has_outline(root: Mapping[str, Any], steps: set[str]) -> bool:
    """Check the keys of a root that its checksum leaves out, as it may in version 1."""
    parts = [(schema.ROOT, root), (schema.DATA, root["data"])]
    parts += [(schema.COLUMN, column) for column in root["columns"]]
    parts += [(schema.SETTINGS["Data"], root["settings"]["data"])]
    return (
        root["format_version"] == 1
        and all(added or name in part for entries, part in parts for name, added in entries.items())
        and set(root["settings"]["steps"]) == steps
        and "missing" in root["settings"]["data"]["reading"]
    )


def _levels(workflow: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each part of a workflow's settings, after the name of its class."""
    yield "Workflow", workflow
    yield "Data", workflow["data"]
    yield "Reading", workflow["data"]["reading"]
    for step in workflow["steps"].values():
        if "step" in step:
            yield "Sweep", step
        inner = step.get("step", step)
        yield "Replay" if "learner" in inner else "Fit", inner


def _to_version_3(tree: xr.DataTree) -> xr.DataTree:
    """Give each model its groups, and a profile if it has none."""
    root, groups = tree.attrs, {node.path: node.to_dataset(inherit=False) for node in tree.subtree}
    for name, settings in root["settings"]["steps"].items():
        if "beta" not in (step := groups[path := f"/{name}"]):
            continue
        rest, model = flat_models.without_model(step), flat_models.as_groups(step)
        if is_fit := step.attrs["method"] == "fit":
            rest.attrs["made_of"] = flat_models.described(step)
            rest.attrs["refit"] = False
        if "profile_rows" not in step and (is_fit or settings["scaling"] == "running"):
            rows = int(step.get("train_rows", root["data"]["rows"]))
            forms = model_groups.forms_for(model, root["columns"])
            rest.update(coarse_profiles.of_scaling(model["dense"], forms, rows, is_fit))
        groups |= model_groups.with_model(path, rest, model)
        if (state := f"{path}/{leaves.GROUP}") in groups:
            groups[state] = learners.upgraded(groups[state], root["format_version"])
    return xr.DataTree.from_dict(groups)
