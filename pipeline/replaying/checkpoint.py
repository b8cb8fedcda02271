"""A replay's whole state as arrays in its store, from which a later run goes on."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.data.features import Feature
from pipeline.data.problem import Problem
from pipeline.errors import InputError
from pipeline.model import datasets
from pipeline.numerics.arrays import HostArray
from pipeline.replaying import continuing
from pipeline.replaying.replay_result import Run, Setup
from pipeline.settings import Replay, described
from pipeline.store import migrations, models, schema, zarr_tree
from pipeline.stream.codes import ClassCodes, TargetCodes
from pipeline.stream.extent import WILD_COUNT
from pipeline.stream.heads.bank import Bank
from pipeline.stream.heads.online_ridge import Ridge
from pipeline.stream.learner import Learner, State
from pipeline.stream.ledger import Ledger
from pipeline.stream.prequential import Tally
from pipeline.system.storage import Place

GROUP = "state"
_FREE = ("start_from", "partition_rows", "predictions", "overlap")  # from night to night
_MARKED_ROWS = 256


class _Parts(NamedTuple):
    """What a replay carries from row to row. The path of each stored leaf starts here."""

    learner: State
    tally: Tally
    ledger: Ledger

    def leaves(self) -> schema.Entries:
        """List the schema's leaves for the codes and the heads that this learner has."""
        codes, heads = self.learner.codes, self.learner.heads
        parts = ["learner", "target codes" if isinstance(codes, TargetCodes) else "class codes"]
        if isinstance(heads, Bank):
            parts += ["contest", *["ridge"] * bool(heads.ridge), *["recent"] * bool(heads.recent)]
        else:
            parts += ["poster"]
        listed = (schema.LEAVES[part] for part in (*parts, "tally", "ledger"))
        return {name: added for leaves in listed for name, added in leaves.items()}


def dataset(run: Run, problem: Problem) -> xr.Dataset:
    assert run.ledger is not None
    parts = _Parts(run.state, run.tally, run.ledger)
    arrays = {name: np.asarray(attrgetter(_path(name))(parts)) for name in parts.leaves()}
    # One array for each type, since a store takes as long over a scalar as over a matrix.
    kinds = {array.dtype.name for array in arrays.values()}
    joined = {k: [a.ravel() for a in arrays.values() if a.dtype.name == k] for k in sorted(kinds)}
    state = xr.Dataset(
        {kind: (f"{kind}_item", np.concatenate(parts)) for kind, parts in joined.items()},
        attrs={
            "leaves": [[name, a.dtype.name, list(a.shape)] for name, a in arrays.items()],
            "stated_range": run.setup.stated_range,
            "table_rows": problem.rows,
        },
    )
    if merged := [problem.table.names[position] for position in run.setup.merged]:
        state.attrs["merged"] = merged
    return state.assign_attrs(digest=_digest(state))


@dataclass(frozen=True)
class Checkpoint:
    path: Place
    target: str
    classes: tuple[Any, ...] | None
    settings: Mapping[str, Any]
    features: Sequence[Feature]
    forms: Sequence[Form]  # of their columns
    heads: Sequence[str]  # in the order of the stored arrays. The poster has none
    state: xr.Dataset

    @classmethod
    def open(cls, path: Place, step: str) -> "Checkpoint":
        """Open the state of the step with this name, or else of the store's only replay."""
        tree = zarr_tree.read(path, "start_from")
        replays = [name for name, group in tree.children.items() if GROUP in group.children]
        if step not in replays and len(replays) != 1:
            found = f"the replays {', '.join(replays)}" if replays else "no replay that can go on"
            raise InputError(
                f"{path} holds {found}. Give start_from a store with a replay named {step!r}."
            )
        name, data = step if step in replays else replays[0], tree.attrs["data"]
        group, settings = tree.children[name].dataset, tree.attrs["settings"]["steps"][name]
        classes = tuple(group["output"].values.tolist()) if data["classes"] else None
        state = tree.children[name].children[GROUP].to_dataset(inherit=False)
        if _digest(state) != state.attrs["digest"]:  # Zarr reads a lost chunk as zeros
            raise InputError(f"The learner in {path} is damaged. Start from a whole copy.")
        features, used = datasets.stored_features(group), set(group["feature_column"].values)
        forms = [form for form in models.forms(tree.attrs["columns"]) if form.name in used]
        heads = group["head"].values.tolist() if "head" in group.coords else []
        return cls(path, data["target"], classes, settings, features, forms, heads, state)

    def resumed(self, step: Replay, problem: Problem) -> Run:
        """Rebuild the run, to go on with `problem`, which has the stored classes and new ones."""
        self._check(step, problem)
        attributes = self.state.attrs
        features = problem.features_as_before(self.features, self.forms)
        uncased = [form.name for form in self.forms if form.kind == "category"]
        merged = continuing.merged_levels(features, problem, uncased + attributes.get("merged", []))
        arrays = migrations.upgraded_leaves(dict(_leaves(self.state)))
        warm_up = int(arrays["tally.warm_up"])
        setup = Setup(step, features, warm_up, attributes["stated_range"], merged=merged)
        setup = replace(setup, notes=continuing.new_categories(setup, problem))
        counts = len(self.classes) if self.classes else None, problem.class_count
        before, now = (
            _Parts(_blank(step, n, arrays), Tally.empty(step, n, warm_up), Ledger.after(0))
            for n in counts
        )
        self._check_heads(before.learner)
        state, tally, ledger = _restored(arrays, before, now)
        state.scaling.extent.columns[:, WILD_COUNT] = 0  # each night names its own
        if isinstance(state.codes, TargetCodes):
            state.codes.wild[:] = 0
        if self.classes and problem.classes and isinstance(state.codes, ClassCodes):
            order = [*self.classes, *(c for c in problem.classes if c not in self.classes)]
            positions = np.array([problem.classes.index(label) for label in order])
            state.codes.order = positions[state.codes.order]
            tally.renumber(positions)
        run, grown_from = Run(setup, Learner(step, problem.class_count), state, tally), 0
        if "ledger.rows" in arrays:
            run = replace(run, ledger=ledger)
        elif problem.table.rows >= (used := attributes["table_rows"]):
            same = _mark(problem, setup, used) == attributes["table_mark"]
            grown_from = min(used, problem.rows) * same
        run = continuing.past_overlap(run, problem, grown_from, str(self.path))
        return continuing.with_average_category(continuing.with_gaps(run, problem))

    def _check(self, step: Replay, problem: Problem) -> None:
        if words.find(problem.target_names, self.target) is None:
            raise InputError(
                f"{self.path} learned the target {self.target!r}, not "
                f"{problem.target_names[0]!r}. Name it with --target, and keep the same header."
            )
        now = described(step)
        differing = [n for n, v in self.settings.items() if n not in _FREE and now[n] != v]
        if differing:
            before = " ".join(f"{name}={self.settings[name]}" for name in differing)
            raise InputError(
                f"{self.path} was learned with {before}. Use the same, or leave out start_from."
            )

    def _check_heads(self, fresh: State) -> None:
        heads = fresh.heads.names() if isinstance(fresh.heads, Bank) else []
        if heads != self.heads:
            raise InputError(
                f"The learner in {self.path} has the heads {', '.join(self.heads)}, and this "
                f"release has {', '.join(heads)}. Leave out start_from."
            )


def _leaves(state: xr.Dataset) -> Iterator[tuple[str, HostArray]]:
    rest = {kind: array.values for kind, array in state.items()}
    for name, kind, shape in state.attrs["leaves"]:
        values, rest[kind] = np.split(rest[kind], [math.prod(shape)])
        yield name, values.reshape(shape).copy()


def _blank(step: Replay, classes: int | None, arrays: Mapping[str, HostArray]) -> State:
    """Start a learner with the stored one's heads. Inputs added later did not cost it any."""
    state = Learner(step, classes).start(arrays["learner.low"], arrays["learner.high"])
    if isinstance(state.heads, Bank) and "learner.heads.ridge.gram" in arrays:
        state.heads.ridge = Ridge.start(1, classes or 1, step.precision)
    return state


def _digest(state: xr.Dataset) -> str:
    arrays = (state[name].values + 0 for name in sorted(map(str, state)))  # -0.0 is stored as 0.0
    parts = (np.nan_to_num(array, nan=0.5).tobytes() for array in arrays)
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _mark(problem: Problem, setup: Setup, rows: int) -> str:
    """Hash the ends of a table, which is all that a store without a ledger has of it."""
    digest, classes = hashlib.sha256(), np.array(problem.classes or (), object)
    for part in (range(rows)[:_MARKED_ROWS], range(rows)[-_MARKED_ROWS:]):
        block = setup.as_learned(problem.table.read(part))
        labels = problem.labels(block).tolist()
        named = [classes[int(y)] if len(classes) and y == y else y for y in labels]
        digest.update(setup.features.of(block).tobytes() + repr(named).encode())
    return digest.hexdigest()


def _path(leaf: str) -> str:
    return schema.RENAMED_LEAVES.get(leaf, leaf)


def _restored(arrays: Mapping[str, HostArray], before: _Parts, now: _Parts) -> _Parts:
    """Put the stored leaves into `now`.

    `before` and `now` are fresh, for the old and the new number of classes. An axis that is longer
    in `now` counts classes, and gets zeros for the new ones.
    """
    parts = now._asdict()
    for name, added in now.leaves().items():
        if added and name not in arrays:
            continue
        old, new = map(attrgetter(_path(name)), (before, now))
        if isinstance(new, np.ndarray):
            room = [(0, after - was) for was, after in zip(old.shape, new.shape, strict=True)]
            value = np.pad(arrays[name], room)
        else:
            value = arrays[name].item()
        root, *path = _path(name).split(".")
        parts[root] = _replaced(parts[root], path, value)
    return _Parts(**parts)


def _replaced(owner: Any, path: Sequence[str], value: Any) -> Any:
    if not path:
        return value
    return replace(owner, **{path[0]: _replaced(getattr(owner, path[0]), path[1:], value)})
