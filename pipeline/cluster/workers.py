"""Start a job's workers when they are needed, and check them before they get work.

Most refusals come before any work, so a cluster starts only when it is first needed.
"""

import importlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any

from distributed import Client

from pipeline.cluster import hardware, memory
from pipeline.cluster.launch import Cluster
from pipeline.cluster.link import Link
from pipeline.cluster.runner import Runner
from pipeline.data import resident
from pipeline.data.cache import inventory
from pipeline.data.sources.locate import File
from pipeline.data.table import Table
from pipeline.errors import InputError, JobError
from pipeline.fitting import needs
from pipeline.system import console, storage
from pipeline.system.storage import Place


class Workers(ExitStack):
    """This context gives a job its workers, and releases them on exit.

    With `report`, Dask's performance report is written there when the work has succeeded.
    """

    def __init__(
        self, cluster: Cluster | Client, cache: Place, report: Place | None = None
    ) -> None:
        super().__init__()
        self._cluster, self._cache, self._report = cluster, cache, report
        self._link: Link | None = None

    @property
    def link(self) -> Link:
        """Give the link to the cluster, which the first use starts or joins."""
        if self._link is None:
            if isinstance(self._cluster, Client):
                self._link = Link(self._cluster)
            else:
                self._link = self.enter_context(self._cluster.linked(profiled=bool(self._report)))
            if self.gpu:  # a running cluster outlives the job
                self.callback(self._release, self._link)
            if self._report:
                self.enter_context(self._link.reporting(self._report))
        return self._link

    @cached_property
    def machines(self) -> list[dict[str, Any]]:
        return hardware.hardware(self.link)

    @property
    def gpu(self) -> bool:
        return bool(self.machines[0]["device"] == "cuda")

    @property
    def are_running(self) -> bool:
        """Tell whether the workers can be asked something without being started for it."""
        return isinstance(self._cluster, Client) or bool(self._cluster.scheduler or self._link)

    def expected(self) -> int:
        """Count the workers that there are, or will be."""
        asked = self._cluster.expected() if isinstance(self._cluster, Cluster) else 1
        return max(asked, len(self.machines) if self._link else 1)

    def spread(
        self, function: Callable[[Any], Any], items: Sequence[Any], file: File
    ) -> Iterator[Any]:
        """Read the pieces of a file on the workers, and yield function(item) in order."""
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
        self._check_sight(partial(_sees, path), f"the cache {self._cache}", cure)

    def check_memory(self, step: str, need: needs.Need, table: Table | None = None) -> None:
        """Refuse a step that needs more memory than the smallest worker or GPU has."""
        if (total := need.total(table)) <= memory.LEAST_LIMIT and not self._link:
            return
        known = None if self._link or isinstance(self._cluster, Client) else self._cluster.limit()
        machines = [{"memory_limit": known}] if known else self.machines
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

    def _check_sight(self, sees: Callable[[], bool], what: str, cure: str) -> None:
        if blind := [worker for worker, seen in self.link.everywhere(sees).items() if not seen]:
            raise InputError(
                f"The worker {blind[0]} cannot see {what}. {cure} at the same path, or on an "
                "object store for which they have credentials."
            )

    @staticmethod
    def _release(link: Link) -> None:
        link.hurry()
        with suppress(JobError):
            link.everywhere(resident.release)


def _sees(path: Place) -> bool:
    """Tell whether this worker sees the path, and import the modules that its tasks need."""
    importlib.import_module("pipeline.jobs.plan")
    try:
        return storage.exists(path)
    except InputError:
        return False
