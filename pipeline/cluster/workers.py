"""Give a job its workers when they are needed, and check them before they get work.

Most refusals come before any work, so a cluster starts only when it is first needed. A small job
gets threads of this process, and never imports Dask.
"""

import importlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from threadpoolctl import threadpool_limits

from pipeline.cluster import forks, hardware, memory
from pipeline.cluster.step_runner import Saving, StepRunner
from pipeline.data import resident
from pipeline.data.cache import inventory, nearby
from pipeline.data.sources.locate import File
from pipeline.data.table import Table
from pipeline.errors import InputError, JobError
from pipeline.numerics import warm_up
from pipeline.system import compiler_notice, console, in_process, machine, storage
from pipeline.system.storage import Place

if TYPE_CHECKING:
    from distributed import Client

    from pipeline.cluster.launch import Cluster
    from pipeline.cluster.link import Link
    from pipeline.data.needs import Need

# In operations at the rate of a large float32 matrix product: about ten seconds of one core.
SMALL_WORK = 1e12
# Any GPU has this many bytes, so a step that needs fewer is no reason to ask one.
_LEAST_GPU_MEMORY = 2**31


class Workers(ExitStack):
    """This context gives a job its workers, and releases them on exit.

    Tell it the job's size with `expect`, and then take a `runner` for each step. With no `cluster`,
    a small job runs in this process, and any other on the default cluster. With `report`, Dask's
    performance report is written there when the work has succeeded.
    """

    def __init__(
        self, cluster: "Cluster | Client | None", cache: Place, report: Place | None = None
    ) -> None:
        super().__init__()
        self._given, self._cache, self._report = cluster, cache, report
        self._link: Link | None = None
        self._pool: Executor | None = None
        self.callback(nearby.release)

    def expect(self, work: float, table: Table) -> None:
        """Get ready for so much work on a cached table. A rough estimate changes no result."""
        if self._given is None and not self._link and work <= SMALL_WORK:
            if not self._pool:
                console.detail(
                    "No cluster: the job is small. For a dashboard, add --dashboard 8787."
                )
                self._pool = self.enter_context(in_process.thread_pool())
        elif table.segments:
            self.check_cache(table.segments[0].shard.path)

    def runner(self, step: str, saving: Saving | None = None) -> StepRunner:
        """Give what runs the tasks of a step."""
        if self._pool and self.are_threads:
            return in_process.InProcess(self._pool, step)
        from pipeline.cluster.runner import Runner

        return Runner(self.link, step, self.gpu, saving)

    @property
    def are_threads(self) -> bool:
        """Tell whether the job runs in this process."""
        return bool(self._pool and not self._link)

    @property
    def link(self) -> "Link":
        """Give the link to the cluster, which the first use starts or joins."""
        if self._link is None:
            if self._given is None:
                forks.start_server()  # which then makes its imports while this process does
            from pipeline.cluster.link import Link

            # As in a small job, or the runner's cores would decide the last bit of a long sum.
            self.enter_context(threadpool_limits(1))
            if cluster := self._cluster:
                self._link = self.enter_context(cluster.linked(profiled=bool(self._report)))
            else:
                self._link = Link(cast("Client", self._given))
                self.callback(self._link.close)
            # A running cluster outlives the job.
            if self.gpu:
                self.callback(self._release, self._link, resident.release)
            if not storage.is_local(self._cache):
                self.callback(self._release, self._link, nearby.release)
            if self._report:
                self.enter_context(self._link.reporting(self._report))
        return self._link

    @property
    def machines(self) -> list[dict[str, Any]]:
        """Describe each worker, or else this process."""
        if self.are_threads:
            return [machine.description(in_process.threads(), machine.memory())]
        return self._cluster_machines

    def in_words(self) -> str:
        return "1 process" if self.are_threads else hardware.in_words(self.machines)

    @property
    def gpu(self) -> bool:
        return not self.are_threads and self.machines[0]["device"] == "cuda"

    @property
    def are_running(self) -> bool:
        """Tell whether a cluster's workers can be asked something without being started for it."""
        if self._link or self._given is None:
            return bool(self._link)
        return not self._cluster or bool(self._cluster.scheduler)

    def expected(self) -> int:
        """Count the workers that there are, or will be."""
        if self._given is None and not self._link:
            return machine.cores()
        asked = self._cluster.expected() if self._cluster else 1
        return max(asked, len(self.machines) if self._link else 1)

    def everywhere(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Call a function once in each process that runs tasks, and list the answers."""
        if self.are_threads:
            return [function(*arguments)]
        return list(self.link.everywhere(function, *arguments).values())

    def compile(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call a function that uses compiled loops, so that no step's time is the compiler's."""
        function = partial(compiler_notice.during, function)
        if not self.are_threads:
            # One worker on each host fills Numba's cache, from which the others then load.
            self.link.everywhere(function, *arguments, workers=self.link.one_worker_a_host())
        self.everywhere(function, *arguments)

    def spread(
        self, function: Callable[[Any], Any], items: Sequence[Any], file: File
    ) -> Iterator[Any]:
        """Read the pieces of a file on the workers, and yield function(item) in order."""
        from pipeline.cluster.runner import Runner

        with inventory.scratch(self._cache) as fresh:
            storage.write(fresh / "seen", b"", durable=False)
            self.check_cache(fresh / "seen")
        self._check_sight(file.exists, file.name, "Put the data where every worker has it")
        return Runner(self.link, "ingest", gpu=False).ordered(
            "parse", operator.call, items, function
        )

    def check_cache(self, path: Place) -> None:
        """Refuse workers that cannot see the cache.

        `path` lies in the cache, under a name that no other cache has.
        """
        cure = "Give --cache-dir a place that every worker has"
        if not self.are_threads:
            self._check_sight(partial(_sees, path), f"the cache {self._cache}", cure)

    def check_memory(self, step: str, need: "Need", table: Table | None = None) -> None:
        """Refuse a step that needs more memory than the smallest worker or GPU has."""
        share = min(machine.memory() // machine.cores(), _LEAST_GPU_MEMORY)
        surely = max(memory.LEAST_LIMIT, share * (self._given is None))
        if (total := need.total(table)) <= surely and not self._link:
            return
        known = self._cluster.limit() if self._cluster and not self._link else None
        machines = [{"memory_limit": known}] if known else self._cluster_machines
        if need.matrices > (card := min(m.get("gpu_memory", math.inf) for m in machines)):
            raise InputError(
                f"Step {step!r} needs about {console.size(need.matrices)} on one GPU, which has "
                f"{console.size(int(card))}. Lower neurons, or {need.cure}."
            )
        if total > (limit := min(m["memory_limit"] or math.inf for m in machines)):
            raise InputError(
                f"Step {step!r} needs about {console.size(total)} on one worker, which has "
                f"{console.size(int(limit))}. Lower neurons, {need.cure}, or give fewer --workers "
                "a larger --memory-limit."
            )

    @cached_property
    def _cluster(self) -> "Cluster | None":
        """The settings of the cluster, or None if the job was given a client."""
        from pipeline.cluster.launch import Cluster

        given = Cluster() if self._given is None else self._given
        return given if isinstance(given, Cluster) else None

    @cached_property
    def _cluster_machines(self) -> list[dict[str, Any]]:
        return hardware.hardware(self.link)

    def _check_sight(self, sees: Callable[[], bool], what: str, cure: str) -> None:
        if blind := [worker for worker, seen in self.link.everywhere(sees).items() if not seen]:
            raise InputError(
                f"The worker {blind[0]} cannot see {what}. {cure} at the same path, or on an "
                "object store for which they have credentials."
            )

    @staticmethod
    def _release(link: "Link", release: Callable[[], None]) -> None:
        link.hurry()
        with suppress(JobError):
            link.everywhere(release)


def _sees(path: Place) -> bool:
    """Tell whether this worker sees the path, and import the modules that its tasks need."""
    for module in "pipeline.jobs.plan", "pipeline.cluster.runner":
        importlib.import_module(module)
    warm_up.load_scipy()
    try:
        return storage.exists(path)
    except InputError:
        return False
