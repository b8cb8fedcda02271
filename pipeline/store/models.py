"""Read a step's model from a store, with all that is needed to apply it to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import xarray as xr

from pipeline.data import words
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


@dataclass(frozen=True)
class Provenance:
    """What a model was trained on, and how. A pickle from an earlier release knows none of it."""

    method: str | None = None
    scaling: str | None = None
    rows: int = 0  # that it learned
    data_rows: int = 0  # test rows included
    fingerprint: str = ""
    weight: str | None = None  # the columns with these uses
    groups: str | None = None

    @classmethod
    def of(cls, model: xr.Dataset) -> "Provenance":
        """Give that of a record's dataset."""
        return cls(**model.attrs.get("provenance", {}))

    @classmethod
    def stored(cls, tree: xr.DataTree, step: str) -> "Provenance":
        group, data = tree.children[step], tree.attrs["data"]
        uses = {column["use"]: column["name"] for column in tree.attrs["columns"]}
        return cls(
            method=group.attrs["method"],
            scaling=tree.attrs["settings"]["steps"][step]["scaling"],
            rows=int(group["train_rows"]) if "train_rows" in group else data["rows"],
            data_rows=data["rows"],
            fingerprint=data["fingerprint"],
            weight=uses.get("weight"),
            groups=uses.get("groups"),
        )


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
    names = map(str, group.variables)
    model = group[[n for n in names if schema.is_model_variable(n) or n in schema.TRAINING_ROWS]]
    kept = {*schema.MODEL_ATTRIBUTES, "positive"}
    model.attrs = {name: value for name, value in group.attrs.items() if name in kept}
    model.attrs["provenance"] = asdict(Provenance.stored(tree, step or steps[0]))
    columns = tree.attrs["columns"]
    targets = [column["name"] for column in columns if column["use"] == "target"]
    missing = tree.attrs["settings"]["data"]["reading"]["missing"]
    model = leaves.with_learner(model, tree, step or steps[0], path)
    return step or steps[0], ModelRecord(model, forms_for(model, columns), targets, missing)


def forms_for(step: xr.Dataset, columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the forms under the step's own names. A continued replay keeps its first spelling."""
    built, own = forms(columns), list(dict.fromkeys(step["feature_column"].values.tolist()))
    names = dict(zip(words.found([form.name for form in built], own), own, strict=True))
    return [replace(form, name=names.get(place, form.name)) for place, form in enumerate(built)]


def forms(columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the form of each column that a store or a pickle describes."""
    return [Form(**schema.picked(schema.FORM, column)) for column in columns]
