"""Keep a cluster's Slurm jobs in the queue, by replacing each one that ends."""

import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from pipeline.errors import InputError, JobError
from pipeline.system import console

_POLL_SECONDS = 3.0
# Rounds of jobs that may end without a worker before no more are submitted.
_BARREN_ROUNDS = 2


class JobSupervisor:
    """A supervisor submits the workers' Slurm jobs, and replaces those that end.

    Dask's adaptive scaling cannot do this: it takes a job that has ended for one that is still
    queued.
    """

    def __init__(self, cluster: Any, jobs: int, cores: int, options: Mapping[str, Any]) -> None:
        self.cluster, self._jobs, self._cores = cluster, jobs, cores
        self._logs, self._fruitful, self._barren = options["log_directory"], set[str](), 0
        self._fault: str | None = None
        self._stopped = threading.Event()

    def check(self) -> None:
        """Raise a JobError if no worker is left and no more jobs will be submitted."""
        if self._fault and not self.cluster.scheduler_info["workers"]:
            raise JobError(self._fault)

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            self._submit()
        except RuntimeError as error:
            raise InputError(
                f"Slurm refused the workers' job: {_said(error)}. Correct the cluster file."
            ) from None
        thread = threading.Thread(target=self._keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopped.set()
            thread.join()

    def _submit(self) -> None:
        async def submitted() -> None:
            while len(self.cluster.worker_spec) < self._jobs:
                self.cluster.worker_spec.update(self.cluster.new_worker_spec())
            await self.cluster

        try:
            self.cluster.sync(submitted)
        except RuntimeError:
            for name, job in list(self.cluster.workers.items()):
                if not job.job_id:
                    self._forget([name])
            raise

    def _keep(self) -> None:
        while not (self._stopped.wait(_POLL_SECONDS) or self._fault):
            names = [w["name"] for w in list(self.cluster.scheduler_info["workers"].values())]
            self._fruitful |= {*names, *(name.rpartition("-")[0] for name in names)}
            if len(names) < self._jobs * self._cores:
                with suppress(subprocess.SubprocessError, RuntimeError):  # Slurm may be restarting
                    self._replace_ended()

    def _replace_ended(self) -> None:
        listing = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
        queued = subprocess.check_output(listing, text=True, timeout=60).split()
        ended = {
            n: job.job_id
            for n, job in list(self.cluster.workers.items())
            if job.job_id not in queued
        }
        for name, number in ended.items():
            self._barren = 0 if name in self._fruitful else self._barren + 1
            console.say(f"Slurm job {number} has ended, and is replaced")
        self._forget(list(ended))
        if self._barren >= _BARREN_ROUNDS * self._jobs:
            self._fault = f"Slurm jobs keep ending before a worker connects. Look in {self._logs}."
        else:
            self._submit()

    def _forget(self, names: list[str]) -> None:
        for name in names:
            self.cluster.worker_spec.pop(name, None)
            if job := self.cluster.workers.pop(name, None):
                job.status = type(job.status).closed


def _said(error: RuntimeError) -> str:
    return " ".join(str(error).rpartition("stderr:")[2].split()).rstrip(".")
