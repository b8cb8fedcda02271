"""Start an online learner from a result store, and save it as one."""

import platform
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import xarray as xr

from pipeline.data.column import Column
from pipeline.data.features import Features
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.replaying import checkpoint, live_rows
from pipeline.replaying.checkpoint import Checkpoint
from pipeline.replaying.live import LiveReplay
from pipeline.replaying.live_rows import RowReader
from pipeline.replaying.replay_result import ReplayResult
from pipeline.settings import Data, Reading, Replay, Workflow, described
from pipeline.store import coarse_profiles, leaves, model_groups, schema, zarr_tree
from pipeline.store.progress import save_store
from pipeline.system.files import versions
from pipeline.system.storage import Place

STEP = "replay"


def opened(path: Place, name: str) -> LiveReplay:
    """Go on from the step with this name, or else from the store's only replay."""
    tree = zarr_tree.read(path, "it")
    stored = Checkpoint.of(tree, path, name)
    step = Replay(**schema.picked(schema.SETTINGS["Replay"], stored.settings))
    step = replace(step, start_from=None, overlap=None, partition_rows=None, predictions=False)
    columns = tuple(Column(**vars(form)) for form in stored.forms)
    features, names = Features.bound(stored.features, columns), [c.name for c in columns]
    run = stored.run(step, features, stored.classes)
    time = names.index(stored.time) if stored.time else None
    missing = tree.attrs["settings"]["data"]["reading"]["missing"]
    reader = RowReader(columns, names.index(stored.target), features, time, missing)
    return LiveReplay(run, reader, list(stored.classes) if stored.classes else None)


def save(live: LiveReplay, out: Place, overwrite: bool) -> None:
    """Write the store that a replay of the same rows would. It appears only once it is whole."""
    live.record()
    run, reader, classes = live.run, live.reader, live.labels()
    columns = list(reader.columns)
    if classes is not None:
        if len(classes) < 2:
            raise InputError("A store needs two classes. Learn more rows before saving.")
        run, classes = live.rebuilt(classes, sorted(classes)), tuple(sorted(classes))
        if not (target := columns[reader.target]).text:
            columns[reader.target] = replace(target, kind=live_rows.kind_of(classes[0]))
    table, targets = Table(tuple(columns)), (reader.target,)
    problem = Problem(table, run.tally.rows, targets, None, classes, time=reader.time)
    result = ReplayResult(problem, run, (), None)
    step = result.dataset().assign(seconds=run.seconds)
    step.attrs |= {"peak_memory": None, "workers": "one process"}
    model = result.model_groups() or {}
    if run.setup.step.scaling == "running":  # so its scales are statistics of the rows
        step.update(coarse_profiles.of_scaling(model["dense"], columns, problem.rows, False))
    groups = model_groups.with_model(STEP, step, model)
    state = checkpoint.dataset(run, problem)
    files = zarr_tree.encoded(groups | {f"{STEP}/{leaves.GROUP}": state})
    save_store(out, zarr_tree.completed(_root(live, problem, state), files), overwrite)


def _root(live: LiveReplay, problem: Problem, state: xr.Dataset) -> dict[str, Any]:
    """Make the attributes of the store's root."""
    reader, step, target = live.reader, live.run.setup.step, problem.target_names[0]
    inputs = set(reader.features.column.tolist())
    uses = dict.fromkeys(inputs, "input") | {reader.target: "target"}
    time = None if reader.time is None else reader.columns[reader.time].name
    reading = Reading(missing=reader.missing)
    data = Data(target=target, task=problem.task, time=time, reading=reading)
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "data": {
            "name": "rows learned online",
            "rows": problem.rows,
            "inputs": len(inputs),
            "target": target,
            "task": problem.task,
            "classes": problem.class_count,
            "synthetic": False,
            "fingerprint": state.attrs["digest"],
            "credit": None,
            "version": None,
        },
        "columns": [
            vars(column.form) | {"use": uses.get(place, "ignored"), "missing": None}
            for place, column in enumerate(problem.table.columns)
        ],
        "notes": [],
        "settings": described(Workflow(data, {STEP: step})),
        "seeds": {STEP: [step.seed]},
        "depends_on": {},
        "versions": versions("numba", "numpy", "xarray", "zarr"),
        "hardware": [{"machine": platform.machine()}],
    }
