"""Workers as Slurm jobs, through dask-jobqueue. A job that ends is replaced by a new one."""

import logging
import math
import re
import shutil
import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dask.utils import parse_bytes

from pipeline.cluster import forks
from pipeline.errors import InputError, JobError
from pipeline.system import console

_POLL_SECONDS = 3.0
# Of a job's time limit, the part that is left for its workers to hand over their results.
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.1, 20, 300
# Rounds of jobs that may end without a worker before no more are submitted.
_BARREN_ROUNDS = 2
_OURS = ("processes", "security", "protocol", "n_workers", "shared_temp_directory")


@dataclass(frozen=True)
class Jobs:
    """`keys` are the arguments of SLURMCluster that a cluster file gives."""

    keys: Mapping[str, Any]

    def __post_init__(self) -> None:
        try:
            whole = self.cores > 0 and self.worker_memory > 0 and self.seconds >= 60
        except (KeyError, TypeError, ValueError, AttributeError):
            whole = False
        if not whole:
            raise InputError(
                "slurm needs the cores, memory and walltime of one job, as in "
                '{cores: 8, memory: 32GiB, walltime: "01:00:00"}. Keep the quotation marks.'
            )
        if taken := [key for key in _OURS if key in self.keys]:
            raise InputError(f"slurm cannot set {taken[0]}, which the runner does. Leave it out.")

    @property
    def cores(self) -> int:
        return int(self.keys["cores"])

    @property
    def worker_memory(self) -> int:
        return parse_bytes(self.keys["memory"]) // self.cores

    @property
    def seconds(self) -> int:
        """Slurm reads M, M:S and H:M:S, or after days D-H, D-H:M and D-H:M:S."""
        days, _, clock = self.keys["walltime"].rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        return int(days or 0) * 86_400 + sum(p * units[i] for i, p in enumerate(parts[:3]))

    @contextmanager
    def started(self, workers: int, dashboard: str) -> Iterator["Keeper"]:
        try:
            from dask_jobqueue.slurm import SLURMCluster
        except ImportError:
            raise InputError("dask-jobqueue is missing. Install the slurm extra.") from None
        if not shutil.which("sbatch"):
            raise InputError("This machine has no sbatch. Run the command on a Slurm login node.")
        options = self._options(dashboard)
        try:
            cluster = SLURMCluster(**options)
        except (TypeError, ValueError) as error:
            cause = re.split(r"\.\s|\n", str(error))[0]
            raise InputError(
                f"The slurm keys are not valid: {cause}. See docs/cluster.md."
            ) from None
        with cluster:
            keeper = Keeper(cluster, math.ceil(workers / self.cores), self.cores, options)
            with keeper.running():
                yield keeper

    def _options(self, dashboard: str) -> dict[str, Any]:
        keys = {"log_directory": "slurm-logs", "job_name": "pipeline-worker", **self.keys}
        logs = Path(keys["log_directory"]).expanduser().resolve()
        logs.mkdir(parents=True, exist_ok=True)
        margin = round(min(max(_MARGIN_SHARE * self.seconds, _LEAST_MARGIN), _MOST_MARGIN))
        lifetime = [
            "--lifetime",
            f"{self.seconds - margin}s",
            "--lifetime-stagger",
            f"{margin // 4}s",
        ]
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        exports = [f"export {name}={value}" for name, value in forks.WORKER_ENVIRONMENT.items()]
        return keys | {
            "processes": self.cores,
            # The scheduler must listen beyond loopback, so only this run's keys may talk to it.
            "security": True,
            "shared_temp_directory": str(logs),
            "log_directory": str(logs),
            "silence_logs": logging.CRITICAL,
            "scheduler_options": {
                **keys.get("scheduler_options", {}),
                "dashboard_address": dashboard,
            },
            "worker_extra_args": [*lifetime, *quiet, *keys.get("worker_extra_args", ())],
            "job_script_prologue": [*exports, *keys.get("job_script_prologue", ())],
        }


class Keeper:
    """Dask's adaptive scaling takes a job that has ended for one that is still queued."""

    def __init__(self, cluster: Any, jobs: int, cores: int, options: Mapping[str, Any]) -> None:
        self.cluster, self._jobs, self._cores = cluster, jobs, cores
        self._logs, self._fruitful, self._barren = options["log_directory"], set[str](), 0
        self._fault: str | None = None
        self._stopped = threading.Event()

    def check(self) -> None:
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
