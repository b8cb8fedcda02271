"""One attempt at a run: it starts it, goes on with it, or finds it finished."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import xarray as xr

from pipeline.cluster.step_runner import Saving
from pipeline.cluster.workers import Workers
from pipeline.data.cache import inventory
from pipeline.data.sources.places import Places
from pipeline.errors import InputError, JobError
from pipeline.jobs.job import Job
from pipeline.jobs.request import Request
from pipeline.reporting import summary
from pipeline.settings import SAVE_SECONDS, Workflow
from pipeline.store import identity, schema, zarr_tree
from pipeline.store.progress import Progress
from pipeline.system import console, storage
from pipeline.system.redaction import shown
from pipeline.system.storage import Place


@dataclass(frozen=True)
class Attempt:
    """An attempt runs a workflow into the store at `out`, and keeps what an earlier one saved."""

    workflow: Workflow
    places: Places
    workers: Workers
    out: Place
    overwrite: bool = False
    save_every: float = SAVE_SECONDS

    def run(self) -> dict[str, Any]:
        """Do what is left of the run, and return the summary that --json prints."""
        with ExitStack() as stack:
            progress, recovered = stack.enter_context(Progress(self.out)), False
            if not storage.exists(progress.folder):
                zarr_tree.check_replaceable(self.out)
            # A finished store is only read, which needs no lock and no right to write.
            if self.overwrite or storage.exists(progress.folder) or not self._is_finished():
                recovered = progress.hold()
            stack.enter_context(inventory.in_use(self.places.cache))
            request = Request.of(self.workflow, self.places, self.out)
            resumed = self._resumes(request, progress)
            if not resumed and (tree := self._done(request, recovered)) is not None:
                console.say(f"{self.out} holds this run, finished. --overwrite would run it again.")
                steps = {name: group.to_dataset() for name, group in tree.children.items()}
                for name in (name for name in self.workflow.steps if name not in steps):
                    console.say(f"{name}: not in this store, which is older than that step")
                then = request.as_it_was(tree.attrs["settings"]["steps"])
                return self._summary(then, tree.attrs["data"], steps)
            try:
                return self._work(self._planned(request, resumed), progress, resumed)
            except (JobError, InputError, KeyboardInterrupt) as error:
                if progress.is_worth_continuing():
                    error.add_note(
                        f"Finished work is saved. To go on, run the command with --out {self.out}"
                    )
                raise

    def forecast(self) -> dict[str, Any]:
        """Say what the run would do. This writes nothing but the cache."""
        progress = Progress(self.out)
        if not storage.exists(progress.folder):
            zarr_tree.check_replaceable(self.out)
        with inventory.in_use(self.places.cache):
            request = Request.of(self.workflow, self.places, self.out)
            resumed = self._resumes(request, progress)
            done = not resumed and self._done(request, False) is not None
            found = self._planned(request, resumed or done).forecast()
        if resumed or done:
            console.say(f"{self.out}: this run {'is finished' if done else 'would be continued'}")
        return found

    def _is_finished(self) -> bool:
        return zarr_tree.is_marked(self.out, schema.FORMAT)

    def _resumes(self, request: Request, progress: Progress) -> bool:
        # Without --overwrite, a finished store outranks an interrupted attempt to replace it.
        if self._is_finished() and not self.overwrite:
            return False
        return progress.continues(identity.of(request.attributes), self.overwrite)

    def _done(self, request: Request, recovered: bool) -> xr.DataTree | None:
        """Open the store, if it holds this run.

        A `recovered` store was finished by an attempt that did not live to say so.
        """
        if not self._is_finished() or (self.overwrite and not recovered):
            return None
        tree = zarr_tree.read(self.out, "--out")
        stored = {str(name): value for name, value in tree.attrs.items()}
        asked = request if self.overwrite else request.as_it_was(stored["settings"]["steps"])
        found = identity.differences_from_store(stored, asked.attributes)
        if found and not self.overwrite:
            raise identity.refusal(f"{self.out} holds a finished run", found)
        return None if found else tree

    def _planned(self, request: Request, begun: bool) -> Job:
        for figure in () if begun or self.overwrite else request.figures().values():
            if storage.exists(figure):
                raise InputError(f"{figure} exists. Choose another --out, or add --overwrite.")
        job = Job.planned(request, self.workers)
        job.announce()
        return job

    def _work(self, job: Job, progress: Progress, resumed: bool) -> dict[str, Any]:
        files: zarr_tree.Files = {}
        steps: dict[str, xr.Dataset] = {}
        for name in job.plans if resumed else ():
            if kept := progress.step(name).finished():
                console.say(f"{name}: kept from an earlier attempt")
                files |= kept
                steps[name] = zarr_tree.opened(kept).children[name].to_dataset()
        left = [name for name in job.plans if name not in steps]
        job.prepare(left)
        if not resumed:
            progress.begin(identity.of(job.request.attributes))
        for name in left:
            saved = progress.step(name)
            groups = job.step(name, Saving(saved, self.save_every, saved.earlier_seconds()))
            saved.finish(encoded := zarr_tree.encoded(groups))
            files |= encoded
            steps[name] = groups[name]
        for name, path in job.request.figures().items():
            job.draw(name, steps[name], path)
        progress.finish(zarr_tree.completed(job.attributes(), files))
        return self._summary(job.request, job.data(), steps)

    def _summary(
        self, request: Request, data: Mapping[str, Any], steps: Mapping[str, xr.Dataset]
    ) -> dict[str, Any]:
        figures = {name: summary.figures(steps[name]) for name in request.workflow.steps}
        for name, path in request.figures().items():
            if storage.exists(path):
                figures[name]["figure"] = shown(str(path))
        peaks = {name: steps[name].attrs["peak_memory"] for name in figures}
        return {"store": shown(str(self.out)), "data": data, "steps": figures, "peak_memory": peaks}
