"""Read a step's model from a store, with all that is needed to apply it to new rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import xarray as xr

from pipeline.data.column import Form
from pipeline.errors import InputError
from pipeline.store import digests, leaves, schema, zarr_tree
from pipeline.system.storage import Place


class ModelRecord(NamedTuple):
    """A model's arrays and how its table was read, in the order that `Predictor.of` takes them."""

    dataset: xr.Dataset
    forms: Sequence[Form]
    targets: Sequence[str]
    missing: Sequence[str] | None  # the words that the user gave for a gap


def read(path: Place, step: str | None) -> tuple[str, ModelRecord]:
    """Read that step's model, or else the first in the store. Returns the step's name too."""
    tree = zarr_tree.read(path, "it")
    steps = [name for name in tree.attrs["settings"]["steps"] if "digest" in tree[name].attrs]
    if not steps:
        raise InputError(f"{path} has no model: sweeps and users' learners keep none. Run a fit.")
    if step not in (None, *steps):
        raise InputError(
            f"{path} has no model in a step {step!r}. Choose from: {', '.join(steps)}."
        )
    group = tree.children[step or steps[0]].to_dataset()
    if not digests.model_is_whole(group):
        raise InputError(f"The model in {path} is damaged. Use a whole copy.")
    model = group[[name for name in map(str, group.variables) if schema.is_model_variable(name)]]
    model.attrs = {n: value for n, value in group.attrs.items() if n in schema.MODEL_ATTRIBUTES}
    columns = tree.attrs["columns"]
    targets = [column["name"] for column in columns if column["use"] == "target"]
    missing = tree.attrs["settings"]["data"]["reading"]["missing"]
    model = leaves.with_learner(model, tree, step or steps[0], path)
    return step or steps[0], ModelRecord(model, forms(columns), targets, missing)


def forms(columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the form of each column that a store or a pickle describes."""
    return [Form(**schema.picked(schema.FORM, column)) for column in columns]
