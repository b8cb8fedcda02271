"""What a run was asked for, known before any row is ingested."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.jobs.stored_fit import StoredFit
from pipeline.replaying.checkpoint import Checkpoint
from pipeline.settings import Fit, Replay, Step, Sweep, Workflow, described
from pipeline.store.signature import signature
from pipeline.system import storage
from pipeline.system.storage import Place

_FROM_CATALOG = ("target", "task", "split", "range", "columns")


@dataclass(frozen=True)
class Request:
    """A request is a workflow with its files found, and with the store that it is to fill."""

    workflow: Workflow
    source: Source
    stored: Mapping[str, Checkpoint]  # by the step that goes on from it
    out: Place
    start: StoredFit | None = None  # of a fit that goes on, which is then the only step

    @classmethod
    def of(cls, workflow: Workflow, places: Places, out: Place) -> "Request":
        if start := StoredFit.of(workflow):
            workflow = start.completed(workflow)
        stored = {
            name: Checkpoint.open(storage.place(str(step.start_from)), name)
            for name, step in workflow.steps.items()
            if isinstance(step, Replay) and step.start_from
        }
        return cls(workflow, Source.of(workflow.data, places), stored, out, start)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """The attributes of the store's root that tell this run from any other."""
        data = replace(self.workflow.data, reading=self.source.origin.reading)
        return {
            "data": {"fingerprint": self.source.fingerprint},
            "settings": described(replace(self.workflow, data=data)),
            "depends_on": dict(self._dependencies()),
        }

    def as_it_was(self, stored_steps: Mapping[str, Mapping[str, Any]]) -> "Request":
        """Leave out what the workflow has added since a store with these steps was finished."""
        workflow = self.workflow
        steps = {
            name: _without(workflow.added_settings, step, stored_steps.get(name, {}))
            for name, step in workflow.steps.items()
            if name in stored_steps or name not in workflow.added_steps
        }
        if not (steps and (workflow.added_steps or workflow.added_settings)):
            return self
        stored = {name: learner for name, learner in self.stored.items() if name in steps}
        return replace(self, workflow=Workflow(workflow.data, steps), stored=stored)

    def figures(self) -> dict[str, Place]:
        """Name each sweep's figure. It lies beside the store, as Zarr allows no other files."""
        steps = self.workflow.steps.items()
        plotted = [name for name, step in steps if isinstance(step, Sweep) and step.plots]
        return {name: self.out.with_name(f"{self.out.stem}-{name}.png") for name in plotted}

    def _dependencies(self) -> Iterator[tuple[str, Any]]:
        for name, origin in {"the data": self.source.origin, "test_data": self.source.test}.items():
            if origin and origin.version is not None:
                yield f"the version of {name}", origin.version
        if entry := self.source.origin.entry:
            given = {key: value for key in _FROM_CATALOG if (value := getattr(entry, key))}
            yield "catalog", described(given)
        if self.start and self.start.path != self.out:  # else the run itself replaces it
            yield "the stored fit", self.start.root["checksum"][:16]
        for name, learner in self.stored.items():
            if learner.path != self.out:  # else the run itself replaces it
                yield f"the stored learner of {name}", learner.state.attrs["digest"][:16]
        for name, step in self.workflow.steps.items():
            guests = [c.learner for c in cells(step) if isinstance(c, Replay) and not c.is_ours]
            if distinct := list({id(guest): guest for guest in guests}.values()):
                yield f"the learner of {name}", signature(distinct)


def _without(
    added: Sequence[str], step: Fit | Replay | Sweep, stored: Mapping[str, Any]
) -> Fit | Replay | Sweep:
    """Give a fit the default of each `added` setting, if that is what the stored one had."""
    if not isinstance(step, Fit):
        return step
    usual = {name: getattr(Fit, name) for name in added}
    return replace(step, **{n: v for n, v in usual.items() if stored.get(n, v) == v})


def cells(step: Step | Sweep) -> list[Step]:
    return list(step.cells()) if isinstance(step, Sweep) else [step]
