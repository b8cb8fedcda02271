"""What a run was asked for, known before any row is ingested."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pipeline.data.sources.source import Places, Source
from pipeline.replaying.checkpoint import Checkpoint
from pipeline.settings import Replay, Step, Sweep, Workflow, described
from pipeline.store.signature import signature
from pipeline.system import storage
from pipeline.system.storage import Place

_FROM_CATALOG = ("target", "task", "split", "range", "columns")


@dataclass(frozen=True)
class Request:
    workflow: Workflow
    source: Source
    stored: Mapping[str, Checkpoint]  # by the step that goes on from it
    out: Place

    @classmethod
    def of(cls, workflow: Workflow, places: Places, out: Place) -> "Request":
        stored = {
            name: Checkpoint.open(storage.place(str(step.start_from)), name)
            for name, step in workflow.steps.items()
            if isinstance(step, Replay) and step.start_from
        }
        return cls(workflow, Source.of(workflow.data, places), stored, out)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Those of the store's root that tell this run from any other."""
        data = replace(self.workflow.data, reading=self.source.origin.reading)
        return {
            "data": {"fingerprint": self.source.fingerprint},
            "settings": described(replace(self.workflow, data=data)),
            "depends_on": dict(self._dependencies()),
        }

    def figures(self) -> dict[str, Place]:
        """Beside the store, since Zarr allows no other files inside it."""
        steps = self.workflow.steps.items()
        plotted = [name for name, step in steps if isinstance(step, Sweep) and step.plots]
        return {name: self.out.with_name(f"{self.out.stem}-{name}.png") for name in plotted}

    def _dependencies(self) -> Iterator[tuple[str, Any]]:
        if entry := self.source.origin.entry:
            given = {key: value for key in _FROM_CATALOG if (value := getattr(entry, key))}
            yield "catalog", described(given)
        for name, learner in self.stored.items():
            if learner.path != self.out:  # else the run itself replaces it
                yield f"the stored learner of {name}", learner.state.attrs["digest"][:16]
        for name, step in self.workflow.steps.items():
            guests = [c.learner for c in cells(step) if isinstance(c, Replay) and not c.is_ours]
            if distinct := list({id(guest): guest for guest in guests}.values()):
                yield f"the learner of {name}", signature(distinct)


def cells(step: Step | Sweep) -> list[Step]:
    return list(step.cells()) if isinstance(step, Sweep) else [step]
