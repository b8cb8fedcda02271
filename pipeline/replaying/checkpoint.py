"""Store a replay's whole state as arrays, and rebuild the run from them to go on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from pipeline.data import earlier_rows, words
from pipeline.data.classes import Classes
from pipeline.data.column import Form
from pipeline.data.features import Feature, Features
from pipeline.data.problem import Problem
from pipeline.errors import InputError
from pipeline.model import learner_state
from pipeline.replaying import continuing, timing
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup
from pipeline.settings import Replay, described
from pipeline.store import leaves, model_groups, schema, zarr_tree
from pipeline.store.leaves import Leaves
from pipeline.store.migrations.first_ledger import LastRows
from pipeline.stream.clock import Clock
from pipeline.stream.codes import ClassCodes, TargetCodes
from pipeline.stream.input_statistics import WILD_COUNT
from pipeline.stream.ledger import RowHashes, RowLedger
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.timed import learner_for
from pipeline.system.storage import Place
from pipeline.terms import feature_lists

GROUP = leaves.GROUP
_FREE = ("start_from", "partition_rows", "predictions", "overlap")  # from night to night


def leaves_of(run: ReplayRun) -> Leaves:
    """Take a run apart, as `rebuilt` takes it."""
    found = leaves.of(run.state, learner_state.entries(run.state))
    for name, part in {"tally": run.tally, "ledger": run.ledger, "clock": run.clock}.items():
        found |= leaves.of(part, schema.LEAVES[name]) if part else {}
    return found


def dataset(run: ReplayRun, problem: Problem) -> xr.Dataset:
    state = leaves.packed(leaves_of(run))
    state.attrs |= {"stated_range": run.setup.stated_range, "table_rows": problem.rows}
    if merged := [problem.table.names[position] for position in run.setup.merged]:
        state.attrs["merged"] = merged
    return state


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint is a stored replay, with all that a later run needs to go on from it."""

    path: Place
    target: str
    classes: tuple[Any, ...] | None
    settings: Mapping[str, Any]
    features: Sequence[Feature]
    forms: Sequence[Form]  # of all of its table's columns
    heads: Sequence[str]  # in the order of the stored arrays. The poster has none
    time: str | None  # the name of that column
    state: xr.Dataset

    @classmethod
    def open(cls, path: Place, step: str) -> "Checkpoint":
        """Open the state of the step with this name, or else of the store's only replay."""
        return cls.of(zarr_tree.read(path, "start_from"), path, step)

    @classmethod
    def of(cls, tree: xr.DataTree, path: Place, step: str) -> "Checkpoint":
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
        model = model_groups.of_step(tree.children[name])
        features = feature_lists.stored(model["dense"])
        forms = model_groups.forms_for(model, tree.attrs["columns"])
        heads = group["head"].values.tolist() if "head" in group.coords else []
        time = group.attrs.get("time")
        return cls(path, data["target"], classes, settings, features, forms, heads, time, state)

    def run(self, step: Replay, features: Features, classes: Classes) -> ReplayRun:
        """Rebuild the run as it ended, for these classes, which have the stored ones among them."""
        arrays = leaves.unpacked(self.state)
        setup = ReplaySetup(
            step, features, int(arrays["tally.warm_up"]), self.state.attrs["stated_range"]
        )
        return rebuilt(setup, arrays, self.heads, self.classes, classes)

    def resumed(self, step: Replay, problem: Problem) -> ReplayRun:
        """Rebuild the run, to go on with `problem`, which has the stored classes and new ones."""
        self._check(step, problem)
        sources = {source for source, *_ in self.features}
        forms = [form for form in self.forms if form.name in sources]
        features = earlier_rows.features_as_before(problem.table, self.features, forms)
        uncased = [form.name for form in forms if form.kind == "category"]
        uncased += self.state.attrs.get("merged", [])
        run = self.run(step, features, problem.classes)
        setup = replace(run.setup, merged=continuing.merged_levels(features, problem, uncased))
        run = replace(run, setup=replace(setup, notes=continuing.new_categories(setup, problem)))
        run.state.scaling.extent.columns[:, WILD_COUNT] = 0  # each night names its own
        if isinstance(run.state.codes, TargetCodes):
            run.state.codes.wild[:] = 0
        run = self._past_overlap(run, problem)
        run = replace(run, clock=self._clock(run, problem))
        return continuing.with_average_category(continuing.with_gaps(run, problem))

    def _past_overlap(self, run: ReplayRun, problem: Problem) -> ReplayRun:
        setup, learned = run.setup, run.setup.step.overlap
        if (learned or 0) > min(problem.rows, run.tally.rows):
            raise InputError(
                f"overlap is {learned:,}, but the table has {problem.rows:,} rows, and "
                f"{run.tally.rows:,} were learned. Lower it."
            )
        blocks = (block for _, block in problem.table.chunks(problem.rows))
        table = RowHashes.joined(
            *(continuing.marks(problem, setup.features, b, problem.labels(b)) for b in blocks)
        )
        if not len(run.ledger.kept):
            known = setup.step, run.state, run.tally, setup.features, setup.merged
            ledger, learned = LastRows(*known, problem).first_ledger(table, self.state.attrs)
            run = replace(run, ledger=ledger)
        return continuing.past_overlap(run, table, learned, str(self.path))

    def _clock(self, run: ReplayRun, problem: Problem) -> Clock | None:
        """Go on with the stored times, if these rows have the same column of them."""
        names = problem.table.names
        if self.time and problem.time is not None and words.find(names, self.time) == problem.time:
            assert run.clock
            timing.check_follows(run.clock, problem, run.setup.first_row)
            return run.clock
        if run.setup.step.duration is not None:
            raise InputError(f"{self.path} was learned with time={self.time}. Use the same.")
        return None if problem.time is None else Clock()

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


def rebuilt(
    setup: ReplaySetup, arrays: Leaves, heads: Sequence[str], known: Classes, classes: Classes
) -> ReplayRun:
    """Rebuild a run from its leaves. Its classes were `known`, and may now be more."""
    step, counts = setup.step, [len(each) if each else None for each in (known, classes)]
    state = learner_state.restored(step, arrays, heads, *counts)
    fresh = (ScoreTally.empty(step, count, setup.warm_up) for count in counts)
    tally = leaves.restored(schema.LEAVES["tally"], arrays, *fresh)
    if known and classes and isinstance(state.codes, ClassCodes):
        order = [*known, *(label for label in classes if label not in known)]
        positions = np.array([classes.index(label) for label in order])
        state.codes.order = positions[state.codes.order]
        tally.renumber(positions)
    clock = learner_state.clock(arrays) if "clock.rows" in arrays else None
    blank = RowLedger.after(tally.rows)
    ledger = leaves.restored(schema.LEAVES["ledger"], arrays, blank, blank)
    return ReplayRun(setup, learner_for(step, counts[1]), state, tally, ledger=ledger, clock=clock)
