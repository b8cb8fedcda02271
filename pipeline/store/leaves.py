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

from pipeline.numerics.arrays import HostArray
from pipeline.store import schema

GROUP = "state"  # the child of a replay's group that holds them

Leaves = Mapping[str, HostArray]
_Tree = TypeVar("_Tree")


def of(tree: object, entries: schema.Entries) -> dict[str, HostArray]:
    """Take from a tree the leaves that these entries name."""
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
        now = _replaced(now, name.split(".")[1:], value)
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
    """Take apart what `packed` joined."""
    rest, leaves = {kind: state[kind].values for _, kind, _ in state.attrs["leaves"]}, {}
    for name, kind, shape in state.attrs["leaves"]:
        values, rest[kind] = np.split(rest[kind], [math.prod(shape)])
        leaves[name] = values.reshape(shape).copy()
    return leaves


def _digest(state: xr.Dataset) -> str:
    arrays = (state[name].values + 0 for name in sorted(map(str, state)))  # -0.0 is stored as 0.0
    parts = (np.nan_to_num(array, nan=0.5).tobytes() for array in arrays)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _found(tree: object, leaf: str) -> Any:
    return reduce(getattr, leaf.split(".")[1:], tree)


def _replaced(owner: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    return replace(owner, **{path[0]: _replaced(getattr(owner, path[0]), path[1:], value)})
