"""Store a tree of dataclasses by its leaves, the arrays and numbers that the schema lists.

A leaf's name is a path such as `learner.layer.bias`, whose first word names the tree.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.store import schema
from pipeline.store.model_groups import LEARNER, Groups
from pipeline.system.storage import Place

GROUP = "state"  # the child of a replay's group that holds them

Leaves = Mapping[str, HostArray]
_Tree = TypeVar("_Tree")


def of(tree: object, entries: schema.Entries) -> dict[str, HostArray]:
    return {name: np.asarray(_found(tree, name)) for name in entries}


def restored(entries: schema.Entries, leaves: Leaves, before: _Tree, now: _Tree) -> _Tree:
    """Put stored leaves into the tree `now`.

    `before` and `now` are fresh, for the old and the new number of classes. An axis that is longer
    in `now` counts classes, and gets zeros for the new ones.
    """
    for name, added in entries.items():
        if added and name not in leaves:
            continue
        old, new = _found(before, name), _found(now, name)
        if isinstance(new, np.ndarray):
            room = [(0, after - was) for was, after in zip(old.shape, new.shape, strict=True)]
            value = np.pad(leaves[name], room)
        else:
            value = leaves[name].item()
        now = _replaced(now, _path(name), value)
    return now


def packed(leaves: Leaves) -> xr.Dataset:
    """Join the leaves of each type, since a store takes as long over a scalar as over a matrix."""
    kinds = {array.dtype.name for array in leaves.values()}
    joined = {k: [a.ravel() for a in leaves.values() if a.dtype.name == k] for k in sorted(kinds)}
    state = xr.Dataset(
        {kind: (f"{kind}_item", np.concatenate(parts)) for kind, parts in joined.items()},
        attrs={"leaves": [[name, a.dtype.name, list(a.shape)] for name, a in leaves.items()]},
    )
    return state.assign_attrs(digest=_digest(state))


def unpacked(state: xr.Dataset) -> dict[str, HostArray]:
    rest, leaves = {kind: state[kind].values for _, kind, _ in state.attrs["leaves"]}, {}
    for name, kind, shape in state.attrs["leaves"]:
        values, rest[kind] = np.split(rest[kind], [math.prod(shape)])
        leaves[name] = values.reshape(shape).copy()
    return leaves


def whole_state(step: xr.DataTree, path: Place) -> xr.Dataset:
    """Give a replay's packed state, unless it is damaged. Zarr reads a lost chunk as zeros."""
    state = step.children[GROUP].to_dataset(inherit=False)
    if _digest(state) != state.attrs["digest"]:
        raise InputError(f"The learner in {path} is damaged. Start from a whole copy.")
    return state


def with_learner(model: Groups, store: xr.DataTree, name: str, path: Place) -> Groups:
    """Add a replay's whole learner to its model. In version 1 the last layer was all it served."""
    step = store.children[name]
    if GROUP not in step.children or store.attrs["format_version"] == 1:
        return model
    leaves = unpacked(whole_state(step, path))
    state = packed({n: a for n, a in leaves.items() if not n.startswith(("tally.", "ledger."))})
    state.attrs |= {
        "replay": schema.picked(schema.SETTINGS["Replay"], store.attrs["settings"]["steps"][name]),
        "heads": step.dataset["head"].values.tolist() if "head" in step.coords else [],
        # A row's time tells which labels have arrived for it.
        "time": step.attrs["time"] if "learner.turns" in leaves else None,
    }
    return serving(model, state)


def serving(model: Groups, state: xr.Dataset) -> Groups:
    """Give the groups of a replay's model that answers by this packed learner."""
    root, time = model[""], state.attrs["time"]
    classes = None if root.attrs["objective"] == "squared" else root.sizes["output"]
    learner = state.assign(input_mean=model["dense"]["input_mean"]).assign_attrs(classes=classes)
    inputs = [*root.attrs["inputs"], *([time] if time else [])]
    return model | {"": root.assign_attrs(inputs=inputs), LEARNER: learner}


def _digest(state: xr.Dataset) -> str:
    arrays = (state[name].values + 0 for name in sorted(map(str, state)))  # -0.0 is stored as 0.0
    parts = (np.nan_to_num(array, nan=0.5).tobytes() for array in arrays)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _path(leaf: str) -> list[str]:
    return schema.RENAMED_LEAVES.get(leaf, leaf).split(".")[1:]


def _found(tree: object, leaf: str) -> Any:
    return reduce(getattr, _path(leaf), tree)


def _replaced(owner: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    return replace(owner, **{path[0]: _replaced(getattr(owner, path[0]), path[1:], value)})
