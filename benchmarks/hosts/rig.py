"""Start a cluster as docs/guides/clusters.md does, on a private network, with SeaweedFS for S3."""

import itertools
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

import cloudpickle
import yaml
from distributed import Client, Security
from distributed.comm.addressing import get_address_host

from benchmarks.hosts.network import Network
from pipeline.cluster import tls

_T = TypeVar("_T")
ROOT = Path(__file__).parents[2]
WORKERS = ("worker1", "worker2", "worker3")
BUCKET = "s3://bucket"
_START_SECONDS = 180
_SERVICES = ("master", "volume", "filer", "s3")


class Rig(ExitStack):
    """This context runs the hosts `scheduler`, `store`, `runner`, `visitor` and WORKERS.

    Each has its own home and temporary folder, and its output goes to `log`. A worker host runs so
    many `processes`. After `seconds` everything is stopped, whatever it is doing.
    """

    def __init__(self, processes: int = 1, seconds: float = 1800) -> None:
        super().__init__()
        self.network = Network(["scheduler", "store", "runner", "visitor", *WORKERS])
        self._processes, self._seconds = processes, seconds
        self._head = f"{self.network.addresses['scheduler']}:8786"
        self._started: list[subprocess.Popen[Any]] = []

    def __enter__(self) -> Self:
        if not shutil.which("weed"):
            raise RuntimeError("SeaweedFS is missing. Put its `weed` on PATH, as .ci/run does.")
        self.folder = Path(tempfile.mkdtemp(prefix="hosts-"))
        self.cluster_file = self.folder / "runner/hosts.yaml"
        self._ports = _unused_ports()
        try:
            self.callback(self._reap)
            leftovers = [self.folder, *_sockets(self._ports)]
            self.enter_context(self.network.built(self._seconds, leftovers))
            self._furnish()
            self.start_store()
            self.start("scheduler", ROOT / "cluster/host.sh", "scheduler", self._head)
            for host in WORKERS:
                self.start_workers(host)
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            visitor = [sys.executable, "-m", "benchmarks.hosts.visitor"]
            self._visitor = self.start("visitor", *visitor, **pipes)
            self.wait_for_store()
            self.wait_for_workers()
        except BaseException:
            self.close()
            raise
        return self

    def start(self, host: str, *command: Any, **options: Any) -> "subprocess.Popen[Any]":
        """Start a command in a host's home. `options` are those of Popen."""
        home = self.folder / host
        environment = {
            # They choose BLAS's kernels, and so the last bits, which must be this process's.
            **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(ROOT),
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "AWS_ENDPOINT_URL": f"http://{self.network.addresses['store']}:{self._ports['s3']}",
            "AWS_ACCESS_KEY_ID": "someone",
            "AWS_SECRET_ACCESS_KEY": "no-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with (home / "log").open("a") as log:
            usual: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            line = self.network.on(host, *command)
            process = subprocess.Popen(line, env=environment, cwd=home, **usual | options)
        self._started.append(process)
        return process

    def start_workers(self, host: str) -> None:
        own = ["--rejoin", "--host", self.network.addresses[host], "--nworkers", self._processes]
        self.start(host, ROOT / "cluster/host.sh", "workers", self._head, *own)

    def start_store(self) -> None:
        """Start the object store, with whatever it held when it stopped."""
        home = self.folder / "store"
        options = {f"{service}.port": port for service, port in self._ports.items()} | {
            "dir": home,
            "ip": "127.0.0.1",
            "s3.ip.bind": self.network.addresses["store"],
            "s3.port.iceberg": 0,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 64,
            "volume.preStopSeconds": 0,
        }
        self.start("store", "weed", "server", "-s3", *(f"-{k}={v}" for k, v in options.items()))

    def job(self, *arguments: Any, module: str = "pipeline.run") -> "subprocess.Popen[str]":
        """Start a workflow on the runner, with both outputs on one pipe.

        It joins the cluster once that has a worker, and its cache is in BUCKET.
        """
        shared = ["--cluster", self.cluster_file, "--cache-dir", f"{BUCKET}/cache", "--offline"]
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [sys.executable, "-m", module, *shared, *arguments]
        return self.start("runner", *command, **piped)

    def call(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call a function on the host `visitor`, whose traffic is not the job's."""
        asked, answers = self._visitor.stdin, self._visitor.stdout
        assert asked
        assert answers
        asked.write(cloudpickle.dumps((function, arguments)))
        asked.flush()
        result: _T
        result, error = pickle.load(answers)
        if error:
            raise RuntimeError(f"On the visitor: {error}")
        return result

    def ask(self, function: Callable[..., _T], *arguments: Any) -> _T:
        """Call function(client, *arguments) on the visitor, with a Dask client of the cluster."""
        address = f"tls://{self._head}"
        return self.call(lambda: function(_client(address), *arguments))

    def workers(self) -> list[str]:
        """Name the host of each worker that the scheduler has."""
        hosts = {address: host for host, address in self.network.addresses.items()}
        found = self.ask(lambda client: list(client.nthreads()))
        return sorted(hosts[get_address_host(address)] for address in found)

    def wait_for_workers(self, hosts: Sequence[str] = WORKERS) -> None:
        """Wait until the scheduler has all the workers of these hosts, and no others."""
        wanted = sorted([*hosts] * self._processes)
        self._until(lambda: self.workers() == wanted, "scheduler", *hosts)

    def wait_for_store(self) -> None:
        self._until(lambda: self.call(_store_is_up), "store")

    def kill(self, host: str) -> None:
        """Kill all of a host's processes."""
        self.network.signal(host, signal.SIGKILL)
        self._until(lambda: not self.network.processes(host), host)

    def log(self, host: str) -> str:
        return (self.folder / host / "log").read_text(errors="replace")

    def _furnish(self) -> None:
        keys = self.folder / "tls"
        subprocess.run([ROOT / "cluster/certificates.sh", keys], check=True, capture_output=True)
        for host in self.network.addresses:
            (self.folder / host / "tmp").mkdir(parents=True)
            (self.folder / host / "log").touch()
            shutil.copytree(keys, self.folder / host / "pipeline-tls")
        example = yaml.safe_load((ROOT / "cluster/hosts.yaml").read_text())
        ours = {"scheduler": f"tls://{self._head}", "workers": 1, "wait": 60}
        self.cluster_file.write_text(yaml.safe_dump(example | ours))

    def _until(self, condition: Callable[[], bool], *hosts: str) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                logs = (f"{host}:\n{self.log(host)[-3000:]}" for host in hosts)
                raise TimeoutError("\n".join(logs))
            time.sleep(0.1)

    def _reap(self) -> None:
        for process in self._started:
            with suppress(BrokenPipeError), process:
                process.kill()


def _unused_ports() -> dict[str, int]:
    """Choose SeaweedFS's ports. It names sockets in /tmp after them, which rigs must not share."""
    while True:
        ports = dict(zip(_SERVICES, itertools.count(random.randrange(10_000, 20_000, 4))))
        if not any(socket.exists() for socket in _sockets(ports)):
            return ports


def _sockets(ports: Mapping[str, int]) -> list[Path]:
    names = (n for s, p in ports.items() for n in (f"{s}-{p}", f"{s}-grpc-{p + 10_000}"))
    return [Path(f"/tmp/seaweedfs-{name}.sock") for name in names]


@cache
def _client(address: str) -> Client:
    ca, cert, key = (str(Path.home() / f"pipeline-tls/{n}.pem") for n in ("ca", "cert", "key"))
    tls.dask_setup()
    security = Security(True, tls_ca_file=ca, tls_client_cert=cert, tls_client_key=key)
    return Client(address, security=security, timeout=_START_SECONDS)


def _store_is_up() -> bool:
    import fsspec

    s3 = fsspec.filesystem("s3", use_listings_cache=False)
    try:
        s3.makedirs(BUCKET, exist_ok=True)
        s3.pipe_file(f"{BUCKET}/up", b"up")
        return bool(s3.cat_file(f"{BUCKET}/up") == b"up")
    except Exception:
        return False
