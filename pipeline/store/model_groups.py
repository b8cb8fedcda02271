"""A model is stored as a tree of groups below its step's, and names the columns that it reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.store import schema

# A model's groups by their paths. Its own is "", and each term's is the name of its kind.
Groups = dict[str, xr.Dataset]
MODEL = "model"  # the child of a step's group
HISTORY = "history"  # of a model with lags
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
    return {name: step} | nested(f"{name}/{MODEL}", model)


def forms_for(model: Groups, columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the forms under the model's own names. A continued replay keeps its first spelling."""
    built, own = forms(columns), list(dict.fromkeys(model[""].attrs["inputs"]))
    if HISTORY in model:
        built += [Form(name, role="lag") for name in model[HISTORY].attrs["columns"]]
    names = dict(zip(words.found([form.name for form in built], own), own, strict=True))
    return [replace(form, name=names.get(place, form.name)) for place, form in enumerate(built)]


def forms(columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the form of each column that a store or a pickle describes."""
    return [Form(**schema.picked(schema.FORM, column)) for column in columns]
