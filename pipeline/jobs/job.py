"""Bind a requested workflow to its ingested data, and plan and run each of its steps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from pipeline.cluster import memory
from pipeline.cluster.step_runner import Saving
from pipeline.cluster.workers import Workers
from pipeline.data.judging import remarks, totals, wild_targets
from pipeline.data.problem import Problem
from pipeline.data.sources.source import LoadedSource
from pipeline.errors import JobError
from pipeline.fitting.fit_result import FitResult
from pipeline.jobs import plan, training_rows
from pipeline.jobs.continued_plan import ContinuedPlan
from pipeline.jobs.request import Request, cells
from pipeline.replaying import checkpoint
from pipeline.replaying.replay_result import ReplayResult
from pipeline.reporting import summary
from pipeline.settings import Fit, Sweep
from pipeline.store import model_groups, roots
from pipeline.sweeping.sweep_result import SweepResult, quotations
from pipeline.system import console, storage
from pipeline.system.storage import Place
from pipeline.terms.dense import footprint


@dataclass(frozen=True)
class Job:
    """A job is a requested workflow with its data loaded, and a plan for each step."""

    request: Request
    workers: Workers
    loaded: LoadedSource
    problem: Problem
    plans: Mapping[str, plan.Plan]

    @classmethod
    def planned(cls, request: Request, workers: Workers) -> "Job":
        """Ingest the data and plan every step.

        Ingest is work too, so a step that would fit in memory with no table is refused before it.
        """
        source, stored, steps = request.source, request.stored, request.workflow.steps
        if start := request.start:
            [(name, step)], expected = steps.items(), start.expected(request.workflow.data)
            assert isinstance(step, Fit)
            loaded = source.loaded_as(expected, workers.spread)
            going_on = ContinuedPlan.of(step, start, source, loaded)
            return cls(request, workers, loaded, going_on.problem, {name: going_on})
        for name, step in steps.items():
            if fits := [cell for cell in cells(step) if isinstance(cell, Fit)]:
                workers.check_memory(name, max(footprint.of_fit(fit, 0) for fit in fits))
        forms = [form for learner in stored.values() for form in learner.forms]
        loaded = source.loaded(workers.spread, forms)
        data = source.with_defaults(request.workflow.data)
        earlier = [learner.classes for learner in stored.values()]
        problem, entry = (
            Problem.posed(loaded.table, data, earlier, loaded.test),
            source.origin.entry,
        )
        if data.rows is None:
            totals.refuse(problem)
        every = (cell for step in steps.values() for cell in cells(step))
        if fits := [cell for cell in every if isinstance(cell, Fit) and not cell.keep_wild]:
            problem = wild_targets.found(problem, any(fit.sums_claims for fit in fits))
        plans = {n: plan.plan(step, problem, entry, stored.get(n)) for n, step in steps.items()}
        return cls(request, workers, loaded, problem, plans)

    def data(self) -> dict[str, Any]:
        """Describe the data, as the store and the summary show it."""
        origin = self.request.source.origin
        return roots.data(
            self.problem,
            origin.name,
            synthetic=origin.synthetic,
            fingerprint=self.request.source.fingerprint,
            credit=origin.entry and origin.entry.credit,
            version=origin.version,
        )

    def announce(self) -> None:
        """Say how the table was read, and what each step will do."""
        console.say(summary.describe(self.data()))
        for line in [*remarks.reading(self.problem), *self._doubts]:
            console.say(f"  {line}")
        inferred = self.request.source.with_defaults(self.request.workflow.data).task == "auto"
        if inferred and len(self.problem.targets) == 1:
            console.say("The task was inferred from the target. To choose it, set task.")
        for name, planned in self.plans.items():
            console.say(f"{name}: {planned}")

    def forecast(self) -> dict[str, Any]:
        """Give a dry run's result: passes, memory and cache size. Refuse what a run would."""
        steps, table = {}, self.problem.table
        if self.workers.are_running:
            self.workers.check_cache(table.segments[0].shard.path)
        for name, planned in self.plans.items():
            need, passes = planned.memory(self.workers.expected()), planned.passes()
            total = need.total(table)
            console.say(f"{name}: passes: {', '.join(passes)}")
            console.say(f"{name}: about {console.size(total)} of memory for a worker")
            self.workers.check_memory(name, need, table)
            steps[name] = {"plan": str(planned), "passes": passes, "worker_memory": total}
        size = sum(each.stored_bytes for each in (self.loaded.table, self.loaded.test) if each)
        console.say(f"Cache: {console.size(size)} for this data in {self.request.source.cache}")
        return {"store": None, "data": self.data(), "cache_bytes": size, "steps": steps}

    def prepare(self, names: list[str]) -> None:
        """Check and prepare all these steps, so that none is refused after another has run."""
        workers = self.workers
        workers.expect(sum(self.plans[name].work() for name in names), self.problem.table)
        for name in names:
            workers.check_memory(
                name, self.plans[name].memory(workers.expected()), self.problem.table
            )
        for name in names:
            self.plans[name].prepare(workers)

    def step(self, name: str, saving: Saving) -> dict[str, xr.Dataset]:
        """Run one step, and return its groups for the store, keyed by path."""
        workers, planned = self.workers, self.plans[name]
        runner = workers.runner(name, saving)
        workers.everywhere(memory.forget_peak)
        try:
            result = planned.run(runner)
        except MemoryError as error:
            raise JobError(
                f"Step {name!r} ran out of memory: {str(error).rstrip('.')}. "
                f"Lower neurons, or {planned.memory(1).cure}."
            ) from None
        seconds, dataset = saving.seconds(), result.dataset()
        earlier = {"earlier attempts": saving.earlier_seconds} if saving.earlier_seconds else {}
        for reason in dataset.attrs.get("reasons", ()):
            console.detail(f"{name}: {reason}")
        for note in dataset.attrs["notes"]:
            console.say(f"{name}: {note}")
        peak = max(filter(None, workers.everywhere(memory.peak)), default=None)
        where = "of memory" if workers.are_threads else "on a worker"
        used = f", and at most {console.size(peak)} {where}" if peak else ""
        console.detail(f"{name}: took {seconds:.1f} s{used}", seconds)
        dataset.attrs |= {"peak_memory": peak, "workers": workers.in_words()}
        groups = {name: training_rows.timed(dataset, seconds, earlier | runner.seconds)}
        if not isinstance(result, SweepResult) and (model := result.model_groups()):
            groups[name].update(training_rows.described(runner, result, model[""].attrs["inputs"]))
            if isinstance(result, FitResult):
                given = self.problem, result.raw, model, self.request.start
                groups[name].update(training_rows.marked(*given))
            groups = model_groups.with_model(name, groups[name], model)
        if isinstance(step := self.request.workflow.steps[name], Sweep):
            groups[name].update(quotations(step, self.request.source.origin.name))
        if isinstance(result, ReplayResult) and result.run.setup.step.is_ours:
            groups[f"{name}/{checkpoint.GROUP}"] = checkpoint.dataset(result.run, self.problem)
        return groups

    def draw(self, name: str, sweep: xr.Dataset, path: Place) -> None:
        """Draw a sweep's plots into an image at `path`."""
        from pipeline.reporting import figure  # Matplotlib takes a second to import

        step = self.request.workflow.steps[name]
        assert isinstance(step, Sweep)
        storage.write(path, figure.png(sweep, step.plots, summary.data_title(self.data())))

    def attributes(self) -> dict[str, Any]:
        """Make the attributes of the store's root group."""
        steps = self.request.workflow.steps.items()
        seeds = {name: sorted({cell.seed for cell in cells(step)}) for name, step in steps}
        found = roots.finished(self.problem, self._doubts, seeds, self.workers.machines)
        found |= {"columns": start.root["columns"]} if (start := self.request.start) else {}
        return self.request.attributes | {"data": self.data()} | found

    @cached_property
    def _doubts(self) -> list[str]:
        return [*self.loaded.notes, *remarks.doubts(self.problem)]
