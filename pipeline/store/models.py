"""Read a step's model from a store, with all that is needed to apply it to new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import xarray as xr

from pipeline.data.column import Form
from pipeline.errors import InputError
from pipeline.store import best_step, leaves, model_groups, schema, zarr_tree
from pipeline.store.model_groups import LEARNER, MODEL, Groups
from pipeline.system.storage import Place


@dataclass(frozen=True)
class Provenance:
    """A provenance says what data a model was trained on, as far as that is known."""

    data_rows: int = 0  # test rows included
    fingerprint: str = ""
    weight: str | None = None  # the columns with these uses
    groups: str | None = None
    learned_test_data: bool = False  # whether it learned the rows of a second fingerprint too


@dataclass(frozen=True)
class ModelRecord:
    """A record has a model's groups, how its table was read, and what its training rows were."""

    model: Groups
    forms: Sequence[Form]
    targets: Sequence[str] = ()
    missing: Sequence[str] | None = None  # the words that the user gave for a gap
    dataset: xr.Dataset = field(default_factory=xr.Dataset)  # as `training_rows` gives it
    provenance: Provenance = Provenance()


def read(path: Place, step: str | None) -> tuple[str, ModelRecord]:
    """Read that step's model, or else the store's best or first. Returns the step's name too."""
    return found_in(zarr_tree.read(path, "it"), path, step)


def found_in(tree: xr.DataTree, path: Place, step: str | None) -> tuple[str, ModelRecord]:
    """Do as `read` does, with the store at `path` already open."""
    settings, data, columns = (tree.attrs[part] for part in ("settings", "data", "columns"))
    steps = with_models(tree)
    if not steps:
        raise InputError(f"{path} has no model: sweeps and users' learners keep none. Run a fit.")
    if step not in (None, *steps):
        raise InputError(
            f"{path} has no model in a step {step!r}. Choose from: {', '.join(steps)}."
        )
    group = tree.children[name := step or best_step.chosen(steps)]
    model, state = model_groups.of_step(group), group.children.get(leaves.GROUP)
    if state is not None and state.attrs.get("predicts", True):
        model = with_learner(model, _learner(group, settings["steps"][name]))
    uses = {column["use"]: column["name"] for column in columns}
    return name, ModelRecord(
        model,
        forms=model_groups.forms_for(model, columns),
        targets=[column["name"] for column in columns if column["use"] == "target"],
        missing=settings["data"]["reading"]["missing"],
        dataset=training_rows(group.to_dataset()),
        provenance=Provenance(
            data["rows"],
            data["fingerprint"],
            uses.get("weight"),
            uses.get("groups"),
            group.attrs.get("split") == "test_data" and group.attrs["refit"],
        ),
    )


def with_models(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    """Give the groups of a store's steps that have a model, in the workflow's order."""
    steps = {name: tree.children[name] for name in tree.attrs["settings"]["steps"]}
    return {name: step.to_dataset() for name, step in steps.items() if MODEL in step.children}


def training_rows(step: xr.Dataset) -> xr.Dataset:
    """Pick a step's outputs, its positive class, and what describes its training rows."""
    picked = step[["output", *(name for name in schema.TRAINING_ROWS if name in step)]]
    picked.attrs = {name: value for name, value in step.attrs.items() if name == "positive"}
    return picked


def with_learner(model: Groups, state: xr.Dataset) -> Groups:
    """Give the groups of a replay's model that answers by this packed learner."""
    root, time = model[""], state.attrs["time"]
    classes = None if root.attrs["objective"] == "squared" else root.sizes["output"]
    learner = state.assign(input_mean=model["dense"]["input_mean"]).assign_attrs(classes=classes)
    inputs = [*root.attrs["inputs"], *([time] if time else [])]
    return model | {"": root.assign_attrs(inputs=inputs), LEARNER: learner}


def _learner(step: xr.DataTree, settings: dict[str, object]) -> xr.Dataset:
    """Pack the part of a replay's state that predicts, with all that is needed to rebuild it."""
    found = leaves.unpacked(step.children[leaves.GROUP].to_dataset(inherit=False))
    kept = {
        name: leaf for name, leaf in found.items() if not name.startswith(("tally.", "ledger."))
    }
    return leaves.packed(kept).assign_attrs(
        replay=schema.picked(schema.SETTINGS["Replay"], settings),
        heads=step.dataset["head"].values.tolist() if "head" in step.coords else [],
        # A row's time tells which labels have arrived for it.
        time=step.attrs["time"] if "learner.turns" in found else None,
    )
