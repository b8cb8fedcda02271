"""Read a step's model from a store, with all that is needed to apply it to new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import xarray as xr

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.errors import InputError
from pipeline.store import leaves, model_groups, schema, zarr_tree
from pipeline.store.model_groups import Groups
from pipeline.system.storage import Place


@dataclass(frozen=True)
class ModelRecord:
    """A model's groups, how its table was read, and what is known of its training rows."""

    model: Groups
    forms: Sequence[Form]
    targets: Sequence[str] = ()
    missing: Sequence[str] | None = None  # the words that the user gave for a gap
    # The step's `TRAINING_ROWS` and its outputs, with its positive class and its provenance.
    dataset: xr.Dataset = field(default_factory=xr.Dataset)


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
    name = step or steps[0]
    group, model = tree.children[name].to_dataset(), model_groups.of_step(tree.children[name])
    if group.attrs["digest"] != model_groups.digest(model):
        raise InputError(f"The model in {path} is damaged. Use a whole copy.")
    about = group[["output", *(n for n in schema.TRAINING_ROWS if n in group)]]
    about.attrs = {"provenance": asdict(Provenance.stored(tree, name))}
    about.attrs |= {"positive": group.attrs["positive"]} if "positive" in group.attrs else {}
    columns = tree.attrs["columns"]
    targets = [column["name"] for column in columns if column["use"] == "target"]
    missing = tree.attrs["settings"]["data"]["reading"]["missing"]
    model = leaves.with_learner(model, tree, name, path)
    return name, ModelRecord(model, forms_for(model, columns), targets, missing, about)


def forms_for(model: Groups, columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the forms under the model's own names. A continued replay keeps its first spelling."""
    built, own = forms(columns), list(dict.fromkeys(model[""].attrs["inputs"]))
    names = dict(zip(words.found([form.name for form in built], own), own, strict=True))
    return [replace(form, name=names.get(place, form.name)) for place, form in enumerate(built)]


def forms(columns: Sequence[Mapping[str, Any]]) -> list[Form]:
    """Build the form of each column that a store or a pickle describes."""
    return [Form(**schema.picked(schema.FORM, column)) for column in columns]
