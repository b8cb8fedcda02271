"""Start workers as Slurm jobs, through dask-jobqueue."""

import logging
import math
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dask.utils import parse_bytes

from pipeline.cluster import forks, tls
from pipeline.cluster.slurm_supervisor import JobSupervisor
from pipeline.errors import InputError

# Of a job's time limit, the part that is left for its workers to hand over their results.
_MARGIN_SHARE, _LEAST_MARGIN, _MOST_MARGIN = 0.1, 20, 300
_OURS = ("processes", "security", "protocol", "n_workers", "shared_temp_directory")


@dataclass(frozen=True)
class SlurmJobs:
    """Each Slurm job of workers is described by `keys`, the arguments of SLURMCluster."""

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
        """Convert the wall time to seconds.

        Slurm reads M, M:S and H:M:S, or after days D-H, D-H:M and D-H:M:S.
        """
        days, _, clock = self.keys["walltime"].rpartition("-")
        parts = [int(part) for part in clock.split(":")]
        units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
        return int(days or 0) * 86_400 + sum(p * units[i] for i, p in enumerate(parts[:3]))

    @contextmanager
    def started(self, workers: int, dashboard: str) -> Iterator[JobSupervisor]:
        """Start a scheduler, and keep enough jobs in the queue for so many workers."""
        try:
            from dask_jobqueue.slurm import SLURMCluster
        except ImportError:
            raise InputError("dask-jobqueue is missing. Install the slurm extra.") from None
        if not shutil.which("sbatch"):
            raise InputError("This machine has no sbatch. Run the command on a Slurm login node.")
        tls.dask_setup()
        options = self._options(dashboard)
        # dask-jobqueue deletes its files of keys only as garbage, which an exit need not collect.
        with TemporaryDirectory(prefix=".keys-", dir=options["log_directory"]) as folder:
            options["shared_temp_directory"] = folder
            try:
                cluster = SLURMCluster(**options)
            except (TypeError, ValueError) as error:
                cause = re.split(r"\.\s|\n", str(error))[0]
                raise InputError(
                    f"The slurm keys are not valid: {cause}. See docs/reference/commands.md."
                ) from None
            jobs = math.ceil(workers / self.cores)
            with (
                cluster,
                (supervisor := JobSupervisor(cluster, jobs, self.cores, options)).running(),
            ):
                yield supervisor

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
        preloads = ["--preload", tls.__name__, "--preload-nanny", tls.__name__]
        exports = [f"export {name}={value}" for name, value in forks.WORKER_ENVIRONMENT.items()]
        return keys | {
            "processes": self.cores,
            # The scheduler must listen beyond loopback, so only this run's keys may talk to it.
            "security": True,
            "log_directory": str(logs),
            "silence_logs": logging.CRITICAL,
            "scheduler_options": {
                **keys.get("scheduler_options", {}),
                "dashboard_address": dashboard,
            },
            "worker_extra_args": [*lifetime, *quiet, *preloads, *keys.get("worker_extra_args", ())],
            "job_script_prologue": [*exports, *keys.get("job_script_prologue", ())],
        }
