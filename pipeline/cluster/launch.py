"""Start a cluster of local processes or of Slurm jobs, or join a running one."""

import getpass
import logging
import shutil
import socket
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dask
import yaml
from dask.system import CPU_COUNT
from dask.utils import parse_bytes
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from pipeline.cluster import forks, hardware, memory, signals
from pipeline.cluster.joining import TLS_KEYS, joined
from pipeline.cluster.link import PATIENCE, Link
from pipeline.cluster.slurm import SlurmJobs
from pipeline.errors import InputError, JobError
from pipeline.system import console

_QUEUE_SECONDS = 3600.0
_OWN_CONFIGURATION = {
    "distributed.nanny.pre-spawn-environ": forks.WORKER_ENVIRONMENT,
    # A task that raises is reported once, by us.
    "logging": {"distributed": "error", "distributed.worker": "critical"},
    # Every core has a worker, so at Dask's default intervals its own monitors cost a tenth of them.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    # A worker with one thread frees nothing by pausing, and would stay paused.
    "distributed.worker.memory.pause": False,
    # Dask would stop restarting a worker that is absent 15 s after any one of its deaths.
    "distributed.deploy.lost-worker-timeout": "365d",
}


@dataclass(frozen=True)
class Cluster:
    """A cluster to start or join is described by these settings.

    They are the keys of a cluster file, which the flags of the same names override.
    """

    device: str = "auto"
    scheduler: str | None = None
    workers: int | None = None
    memory_limit: str | None = None
    dashboard: str | None = None
    wait: float | None = None
    tls: Mapping[str, str] | None = None
    slurm: Mapping[str, Any] | None = None

    @classmethod
    def chosen(cls, kind: str, **flags: Any) -> "Cluster":
        """Make the settings from --cluster, a kind or a file, and from the flags that are given."""
        device = {"auto": "auto", "local": "cpu", "cuda": "cuda"}.get(kind)
        keys = {"device": device} if device else _keys_in(Path(kind))
        return cls(**keys | {k: v for k, v in flags.items() if v is not None})

    def __post_init__(self) -> None:
        if self.device not in ("auto", "cpu", "cuda"):
            raise InputError(f"device cannot be {self.device!r}. Give auto, cpu or cuda.")
        if self.workers is not None and not (isinstance(self.workers, int) and self.workers > 0):
            raise InputError(f"--workers cannot be {self.workers!r}. Give 1 or more.")
        if self.wait is not None and not (isinstance(self.wait, int | float) and self.wait > 0):
            raise InputError(f"--wait cannot be {self.wait!r}. Give a number of seconds above 0.")
        if self.memory_limit is not None and _bytes(self.memory_limit) < memory.LEAST_LIMIT:
            raise InputError(
                f"--memory-limit cannot be {self.memory_limit!r}. "
                "Give a size for each worker, 400MiB or more, such as 4GiB."
            )
        port = str(self.dashboard or 0).rpartition(":")[2]
        if not (port.isdecimal() and int(port) < 2**16):
            raise InputError(
                f"--dashboard cannot be {self.dashboard!r}. Give HOST:PORT, or a port alone."
            )
        if self.scheduler and (self.memory_limit or self.dashboard):
            raise InputError(
                "A running cluster has its own memory limit and dashboard. "
                "Leave out --memory-limit and --dashboard, or --scheduler."
            )
        if self.tls is not None and not str(self.scheduler).startswith("tls://"):
            raise InputError("tls is for a running cluster. Give its scheduler as tls://HOST:PORT.")
        if (
            self.slurm is not None
            and SlurmJobs(self.slurm)
            and (self.scheduler or self.memory_limit)
        ):
            raise InputError(
                "With slurm, the runner starts the scheduler, and a job's memory is shared among "
                "its workers. Leave out --scheduler and --memory-limit."
            )

    def expected(self) -> int:
        """Count the workers that there will be, as far as that is known before they start."""
        usual = SlurmJobs(self.slurm).cores if self.slurm else 1 if self.scheduler else CPU_COUNT
        return self.workers or usual

    def limit(self) -> int | None:
        """Give a CPU worker's memory in bytes, if that is known before the cluster starts."""
        if self.slurm:
            return SlurmJobs(self.slurm).worker_memory
        if self.scheduler or (self.device != "cpu" and hardware.local_gpus()[0]):
            return None
        asked = _bytes(self.memory_limit) if self.memory_limit else MEMORY_LIMIT // self.expected()
        return int(min(asked, MEMORY_LIMIT))

    @contextmanager
    def connected(self) -> Iterator[Client]:
        """Start or join the cluster, and give its Dask client."""
        with self.linked() as link:
            yield link.client

    @contextmanager
    def linked(self, profiled: bool = False) -> Iterator[Link]:
        """Start or join the cluster, and check its workers. What was started stops on exit."""
        with ExitStack() as stack:
            if self.scheduler:
                client = stack.enter_context(joined(self.scheduler, self.tls))
                link, place = Link(client, self.wait or PATIENCE), f"at {self.scheduler}"
                self._wait_for_workers(link, self.workers or 1)
            elif self.slurm:
                link, place = self._queued(stack, SlurmJobs(self.slurm)), "in Slurm jobs"
            else:
                link, place = self._local(stack, profiled), "in local processes"
            stack.callback(link.close)
            machines = hardware.hardware(link)
            if self.device not in ("auto", machines[0]["device"]):
                raise InputError(
                    f"The job asks for {self.device} workers, and the cluster has "
                    f"{hardware.in_words(machines)}. Start them with `{self._worker_command()}`, "
                    "or use --cluster auto."
                )
            console.say(f"Cluster: {hardware.in_words(machines)} {place}")
            if not self.slurm:
                console.say(f"Dashboard: {link.client.dashboard_link}")
            yield link

    def _local(self, stack: ExitStack, profiled: bool) -> Link:
        kind, workers = self._local_workers()
        # A GPU worker needs a new process, with an environment that shows it only its own card.
        method = forks.start_server() if kind is LocalCluster else forks.spawning()
        starting = {
            "distributed.worker.multiprocessing-method": method,
            "distributed.worker.profile.enabled": profiled,
        }
        stack.enter_context(dask.config.set(_OWN_CONFIGURATION | starting))  # also for restarts
        with signals.deferred(), _any_free_port():
            cluster = kind(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=self._dashboard_address(),
                memory_limit=_bytes(self.memory_limit) if self.memory_limit else "auto",
                silence_logs=logging.CRITICAL,
            )
            stack.callback(_stop, cluster)
            client = stack.enter_context(Client(cluster))
        return Link(client, self.wait or PATIENCE)

    def _queued(self, stack: ExitStack, jobs: SlurmJobs) -> Link:
        with signals.deferred(blocking=False), _any_free_port():
            supervisor = stack.enter_context(
                jobs.started(self.expected(), self._dashboard_address())
            )
            client = stack.enter_context(Client(supervisor.cluster))
        port, login = urlsplit(client.dashboard_link).port, getpass.getuser()
        console.say(
            f"Dashboard: http://127.0.0.1:{port}/status, from elsewhere after "
            f"`ssh -N -L {port}:127.0.0.1:{port} {login}@{socket.gethostname()}`"
        )
        link = Link(client, self.wait or _QUEUE_SECONDS, supervisor.check)
        self._wait_for_workers(link, 1)
        return link

    def _local_workers(self) -> tuple[type[LocalCluster], int]:
        gpus, obstacle = (0, "") if self.device == "cpu" else hardware.local_gpus()
        if self.device == "cuda" and not gpus:
            raise InputError(f"The job asks for GPUs. {obstacle} For CPUs, use --cluster local.")
        if not gpus:
            if obstacle and shutil.which("nvidia-smi"):
                console.say(f"No GPU is used. {obstacle}")
            return LocalCluster, self.expected()
        if self.device == "cuda" and (self.workers or 0) > gpus:
            raise InputError(
                f"--workers {self.workers} needs a GPU for each, and this machine shows {gpus}. "
                "Lower it, or leave it out."
            )
        from dask_cuda import LocalCUDACluster

        return LocalCUDACluster, min(self.workers or gpus, gpus)

    def _dashboard_address(self) -> str:
        host, _, port = str(8787 if self.dashboard is None else self.dashboard).rpartition(":")
        return f"{host or '127.0.0.1'}:{port}"

    def _worker_command(self) -> str:
        return f"dask {'cuda ' * (self.device == 'cuda')}worker {self.scheduler}"

    def _wait_for_workers(self, link: Link, wanted: int) -> None:
        if not link.gains(wanted, 0):
            console.say(f"Waiting up to {link.patience:g} s for {wanted} of the cluster's workers")
        if not link.gains(wanted, link.patience):
            cure = "See `squeue`" if self.slurm else f"Start them with `{self._worker_command()}`"
            count = "no workers" if wanted == 1 else f"fewer than {wanted} workers"
            raise JobError(
                f"The cluster had {count} after {link.patience:g} s. {cure}, or raise --wait."
            )


def _keys_in(path: Path) -> dict[str, Any]:
    """Read a cluster file. The paths of its certificates are relative to the file."""
    try:
        keys = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"Cannot read the cluster file {path}: {error}. "
            "--cluster takes auto, local, cuda or a YAML file like those in cluster/."
        ) from None
    known = [field.name for field in fields(Cluster)]
    if unknown := [k for k in keys if k not in known] if isinstance(keys, dict) else [keys]:
        raise InputError(f"{path} has {unknown[0]!r}. Use the keys {', '.join(known)}.")
    if (tls := keys.get("tls")) is not None:
        if not (isinstance(tls, dict) and tls.keys() <= set(TLS_KEYS)):
            raise InputError(f"{path}: tls takes the paths {', '.join(TLS_KEYS)}. Correct it.")
        keys["tls"] = {k: str(path.parent / Path(str(v)).expanduser()) for k, v in tls.items()}
    return dict(keys)


@contextmanager
def _any_free_port() -> Iterator[None]:
    """Silence Dask's warning that the dashboard took another port. We print the address."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Port .* is already in use")
        yield


def _stop(cluster: LocalCluster) -> None:
    with suppress(TimeoutError):  # a frozen worker must not hide how the job ended
        cluster.close()


def _bytes(size: str) -> int:
    try:
        return parse_bytes(size)
    except ValueError:
        return 0
