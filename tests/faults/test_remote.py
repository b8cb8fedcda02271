"""A scheduler and workers that cluster/host.sh started, over TLS, with a local S3 server."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import fsspec
import pytest
import s3fs
import xarray as xr
import yaml

from benchmarks import stores
from pipeline import run
from pipeline.cluster import hardware, joining
from pipeline.cluster.launch import Cluster
from pipeline.data.parsing.formats import reader
from pipeline.store import zarr_tree
from pipeline.system import storage
from pipeline.system.lease import Lease
from tests import reference
from tests.faults.processes import free_port, running, until
from tests.manual import ROOT
from tests.steps import PLAIN_SETTINGS

pytestmark = pytest.mark.slow

SECRET = "p@s3cr3t@w0rd"
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    folder, port, s3_port = tmp_path_factory.mktemp("remote"), free_port(), free_port()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{s3_port}",
        "AWS_ACCESS_KEY_ID": "someone",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIPELINE_TLS_DIR": str(folder / "tls"),
    }
    subprocess.run([ROOT / "cluster/certificates.sh", folder / "tls"], check=True, **QUIET)
    text = (ROOT / "cluster/hosts.yaml").read_text().replace("~/pipeline-tls", "tls")
    keys = yaml.safe_load(text) | {"scheduler": f"tls://127.0.0.1:{port}", "workers": 2, "wait": 90}
    (folder / "hosts.yaml").write_text(yaml.safe_dump(keys))
    host, address = ROOT / "cluster/host.sh", f"127.0.0.1:{port}"
    commands = (
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", s3_port],
        [host, "scheduler", address, "--dashboard-address", "127.0.0.1:0"],
        [host, "workers", address, "--host", "127.0.0.1", "--nworkers", "2"],
    )
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.setattr(joining, "_CONNECT_SECONDS", 60)
        started = [stack.enter_context(running(each, cwd=folder, **QUIET)) for each in commands]
        file = folder / "hosts.yaml"
        with Cluster.chosen(str(file)).connected() as client:
            s3 = fsspec.filesystem("s3", use_listings_cache=False)
            s3.mkdir("bucket")
            yield SimpleNamespace(file=file, s3=s3, client=client, scheduler=started[1])


@pytest.fixture
def command(remote, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        shared = [
            "--cluster",
            remote.file,
            "--cache-dir",
            "cache",
            "--offline",
            "--json",
            "--verbose",
        ]
        return run.main([*map(str, [*shared, *arguments])]), *capsys.readouterr()

    return command


def test_a_run_over_tls_with_everything_on_s3(remote, command, commands, csv, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 100_000)
    file = csv(*reference.table(4000, classes=2))
    remote.s3.put_file(file, "bucket/t.csv")
    bucket, fit = f"s3://someone:{SECRET}@bucket", ["fit", "--set", "neurons=30"]
    places = [f"--data={bucket}/t.csv", f"--cache-dir={bucket}/cache", f"--out={bucket}/m.zarr"]
    status, out, err = command(*fit, *places, f"--performance-report={bucket}/report.html")
    assert (status, json.loads(out)["store"]) == (0, "s3://bucket/m.zarr")
    assert "2 CPU workers at tls://" in err
    assert not list(Path().glob("cache"))
    assert b"fit-gram" in remote.s3.cat_file("bucket/report.html")

    commands("run", *fit, "--data", file, "--out", "local.zarr")
    there, here = stores.opened("s3://bucket/m.zarr"), stores.opened("local.zarr")
    xr.testing.assert_identical(there["fit"].to_dataset(), here["fit"].to_dataset())
    assert not remote.s3.find("bucket/m.zarr.progress")

    again = command(*fit, *places)
    assert again[:2] == (0, out)
    missing = command(*fit, f"--data={bucket}/none.csv")
    assert missing[0] == 2
    stored = remote.s3.cat(remote.s3.find("bucket")).values()
    for text in (out, err, again[2], missing[2], *(each.decode("latin-1") for each in stored)):
        assert "s3cr3t" not in text

    assert commands("predict", "s3://bucket/m.zarr", "--data", file, "--out", "p.csv")[0] == 0
    assert len(Path("p.csv").read_text().splitlines()) == 4001


def test_overwriting_where_deletes_fail_loses_no_model(command, csv, monkeypatch):
    store, call = storage.place("s3://bucket/guarded.zarr"), s3fs.S3FileSystem._call_s3
    fit = ["fit", "--data", csv(*reference.table(500)), "--out", store, "--overwrite"]
    fit += ["--set", *PLAIN_SETTINGS]
    assert command(*fit, "neurons=20")[0] == 0
    before = storage.read_all(store)

    async def guarded(self, method, *given, **named):
        if method.startswith("delete_object") and "guarded.zarr/" in str(named):
            if method == "delete_objects":
                return {"Errors": [{"Code": "AccessDenied"}]}
            raise PermissionError("Access Denied")
        return await call(self, method, *given, **named)

    with monkeypatch.context() as patch:
        patch.setattr(s3fs.S3FileSystem, "_call_s3", guarded)
        status, _, err = command(*fit, "neurons=10")
    assert (status, "was refused" in err, storage.read_all(store)) == (2, True, before)
    assert command(*fit, "neurons=10")[0] == 0
    assert zarr_tree.read(store, "it")["fit/model/dense"].sizes["neuron"] == 10


def test_a_lock_on_s3_keeps_a_second_run_out(command, csv):
    with Lease(storage.place("s3://bucket/locked.zarr.progress/lock")):
        data = csv(*reference.table(99))
        status, _, err = command("fit", "--data", data, "--out", "s3://bucket/locked.zarr")
    assert (status, "Another run" in err) == (1, True)


def test_a_cache_or_data_that_workers_cannot_see_is_refused(command, csv, monkeypatch):
    file = csv(*reference.table(500))
    status, _, err = command("fit", "--data", file, "--cache-dir", "memory://cache")
    assert (status, "cannot see the cache" in err, "survey" in err) == (2, True, False)
    monkeypatch.setattr(reader, "PIECE_BYTES", 10_000)
    fsspec.filesystem("memory").put_file(file, "/mine.csv")
    status, _, err = command("fit", "--data", "memory://mine.csv")
    assert (status, "cannot see memory://" in err) == (2, True)


def test_another_release_on_the_workers_is_refused(command, csv, monkeypatch):
    monkeypatch.setattr(hardware, "release", lambda: "9.9")
    status, _, err = command("fit", "--data", csv(*reference.table(99)))
    assert (status, "and the job has 9.9" in err, "survey" in err) == (2, True, False)


def test_a_dry_run_checks_a_running_cluster(command, csv):
    data = csv(*reference.table(99))
    status, _, err = command("fit", "--data", data, "--cache-dir", "memory://dry", "--dry-run")
    assert (status, "cannot see the cache" in err) == (2, True)


@pytest.mark.parametrize(
    "flag", [f"--data=zip://*.csv::s3://me:{SECRET}@bucket/a.zip", "--out=s3://bucket/run[1].zarr"]
)
def test_an_address_that_fsspec_would_misread_is_refused(command, flag):
    status, _, err = command("fit", "--data=sea", flag)
    assert (status, "s3cr3t" in err) == (2, False)


def test_workers_that_all_stay_paused_end_the_job(remote, command, csv):
    def pause_above(share, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = share

    remote.client.run(pause_above, 1e-6)
    try:
        until(lambda: not remote.client.sync(remote.client.scheduler.ncores_running))
        status, _, err = command("fit", "--data", csv(*reference.table(99)), "--wait=1")
    finally:
        remote.client.run(pause_above, 0.8)
    assert (status, "paused for lack of memory" in err) == (1, True)


def test_another_authoritys_certificate_is_refused(remote, command, csv, monkeypatch):
    monkeypatch.setattr(joining, "_CONNECT_SECONDS", 2)
    subprocess.run([ROOT / "cluster/certificates.sh", "tls"], check=True, **QUIET)
    Path("other.yaml").write_text(remote.file.read_text())
    status, _, err = command("fit", "--data", csv(*reference.table(99)), "--cluster", "other.yaml")
    assert (status, "with these certificates" in err) == (1, True)


def test_too_few_workers_end_the_job(command, csv):
    status, _, err = command("fit", "--data", csv(*reference.table(99)), "--workers=3", "--wait=1")
    assert (status, "fewer than 3 workers after 1 s" in err) == (1, True)


@pytest.mark.parametrize(
    ("fault", "message"),
    [(signal.SIGSTOP, "has not answered for 3 s"), (signal.SIGKILL, "closed the connection")],
    ids=["silent", "dead"],
)
def test_a_lost_scheduler_ends_the_job(remote, tmp_path, fault, message):
    """Last in this file, since it kills the scheduler."""
    arguments = "susy --data susy-synthetic --set rows=1e5 neurons=2000 --cache-dir c --wait 3"
    command = [sys.executable, "-m", "pipeline.run", *arguments.split(), "--verbose"]
    command += ["--cluster", remote.file]
    with running(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as job:
        next(line for line in job.stderr if "survey" in line)
        remote.scheduler.send_signal(fault)
        try:
            until(lambda: job.poll() is not None, 60)
        finally:
            remote.scheduler.send_signal(signal.SIGCONT)
        rest = job.stderr.read()
    assert (job.returncode, "Traceback" in rest) == (1, False)
    assert "Lost the scheduler at tls://" in rest
    assert message in rest
    assert not list(tmp_path.glob("results/*.zarr"))
