"""A model is stored as a tree of groups below its step's, with a digest that shows any damage."""

import hashlib
import json
from collections.abc import Iterable

import xarray as xr

from pipeline.numerics.arrays import HostArray

# A model's groups by their paths. Its own is "", and each term's is the name of its kind.
Groups = dict[str, xr.Dataset]
MODEL = "model"  # the child of a step's group
LEARNER = "learner"  # a replay's whole learner, which is put among the groups as they are read


def nested(name: str, groups: Groups) -> Groups:
    """Put a tree of groups below this name."""
    return {f"{name}/{path}".rstrip("/"): group for path, group in groups.items()}


def below(name: str, groups: Groups) -> Groups:
    """Take out the tree that `nested` put below this name."""
    split = ((path.partition("/"), group) for path, group in groups.items())
    return {rest: group for (first, _, rest), group in split if first == name}


def of_step(step: xr.DataTree) -> Groups:
    """Give the groups of a stored step's model."""
    model = step.children[MODEL]
    paths = {node.path.removeprefix(model.path).lstrip("/"): node for node in model.subtree}
    return {path: node.to_dataset(inherit=False) for path, node in paths.items()}


def with_model(name: str, step: xr.Dataset, model: Groups) -> Groups:
    """Give a step's own group and its model's, by their paths in the store."""
    return {name: step.assign_attrs(digest=digest(model))} | nested(f"{name}/{MODEL}", model)


def digest(groups: Groups) -> str:
    """Hash all of a model's arrays and attributes."""
    parts = []
    for path, group in sorted(groups.items()):
        names = sorted(map(str, group.variables))
        parts.append([path, group.attrs, names, of_arrays(group[name].values for name in names)])
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def of_arrays(arrays: Iterable[HostArray]) -> str:
    hashed = hashlib.sha256()
    for values in arrays:
        is_float = values.dtype.kind == "f"  # and -0.0 may come back as 0.0
        hashed.update((values + 0).tobytes() if is_float else repr(values.tolist()).encode())
    return hashed.hexdigest()
