"""Locks, passing faults and full disks."""

import errno
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
from fsspec.implementations.local import LocalFileSystem

from pipeline.errors import JobError
from pipeline.system import lease, retries, storage
from pipeline.system.lease import Lease
from tests import reference
from tests.faults.processes import running
from tests.steps import PLAIN_SETTINGS

SMALL = "--set", "neurons=5", *PLAIN_SETTINGS


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(retries, "PAUSES", (0, 0, 0))
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)


def test_one_holder_at_a_time(tmp_path):
    count = tmp_path / "count"
    count.write_text("0")

    def add(_):
        with Lease(tmp_path / "lock"):
            before = int(count.read_text())
            time.sleep(0.005)
            count.write_text(str(before + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(20)))
    assert (count.read_text(), list(tmp_path.iterdir())) == ("20", [count])


def test_a_live_holder_is_respected_and_a_killed_one_is_not(tmp_path):
    code = (
        "import pathlib, pipeline.system.lease as l; l.BEAT_SECONDS = 0.02;"
        "l.Lease(pathlib.Path('lock')).__enter__(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running([sys.executable, "-c", code], cwd=tmp_path, **pipes) as holder:
        holder.stdout.readline()
        refused = pytest.raises(JobError, match=f"process {holder.pid} on")
        with refused, Lease(tmp_path / "lock", "WHO"):
            pass
    with Lease(tmp_path / "lock", "WHO"):
        assert len(list(tmp_path.glob("lock.*"))) == 1


@pytest.mark.parametrize(
    "claim", [json.dumps({"host": "far", "process": os.getpid()}), ""], ids=["whole", "empty"]
)
def test_a_silent_claim_from_another_host_expires(tmp_path, monkeypatch, claim):
    monkeypatch.setattr(lease, "DEAD_SECONDS", 0.3)
    (tmp_path / "lock.0123").write_text(claim)
    started = time.monotonic()
    with Lease(tmp_path / "lock", "WHO"):
        assert time.monotonic() - started > 0.3
        assert not (tmp_path / "lock.0123").exists()


@pytest.mark.parametrize("hidden", [psutil.NoSuchProcess, psutil.AccessDenied])
@pytest.mark.parametrize("signal", [None, PermissionError], ids=["own", "another user's"])
def test_a_holder_that_cannot_be_seen_is_not_dead(tmp_path, monkeypatch, hidden, signal):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.02)
    with (
        Lease(tmp_path / "lock") as holder,
        patch.object(psutil, "Process", side_effect=hidden(os.getpid())),
        patch.object(os, "kill", side_effect=signal),
    ):
        with pytest.raises(JobError, match="process"), Lease(tmp_path / "lock", "WHO"):
            pass
        holder.check()


def test_a_holder_that_was_taken_for_dead_stops_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 60)
    monkeypatch.setattr(lease, "DEAD_SECONDS", 0.1)
    with Lease(tmp_path / "lock") as stalled, Lease(tmp_path / "lock") as successor:
        successor.check()
        with pytest.raises(JobError, match="lost the lock"):
            stalled.check()


def failing(monkeypatch, owner, method, code, times, where=""):
    """Returns the list of the calls that failed."""
    original, failed = getattr(owner, method), []

    def fail(*arguments, **options):
        if where in str(arguments[:2]) and len(failed) < times:
            failed.append(arguments)
            raise OSError(code, os.strerror(code))
        return original(*arguments, **options)

    monkeypatch.setattr(owner, method, fail)
    return failed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "method", "where"),
    [(LocalFileSystem, "_open", ".csv"), (Path, "open", "c.0.0"), (Path, "replace", "steps")],
    ids=["source", "cache", "progress"],
)
def test_passing_faults_are_retried_a_few_times(commands, csv, monkeypatch, owner, method, where):
    arguments = "fit", "--data", csv(*reference.table(200)), *SMALL, "--json"
    with monkeypatch.context() as patch:
        failed = failing(patch, owner, method, errno.EIO, 99, where)
        status, _, err = commands("run", *arguments)
    assert (status, len(failed), "failed 4 times: Input/output error" in err) == (1, 4, True)
    failed = failing(monkeypatch, owner, method, errno.ESTALE, 2, where)
    assert (commands("run", *arguments, "--cache-dir", "other")[0], len(failed)) == (0, 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "where"), [("open", "c.0.0"), ("replace", "steps"), ("write_bytes", "/store/")]
)
def test_a_full_disk_ends_the_job_and_the_next_goes_on(commands, csv, monkeypatch, method, where):
    arguments = "fit", "--data", csv(*reference.table(200)), *SMALL, "--out", "m.zarr"
    with monkeypatch.context() as patch:
        failed = failing(patch, Path, method, errno.ENOSPC, 99, where)
        status, _, err = commands("run", *arguments)
    assert (status, len(failed), "is full: No space left" in err) == (1, 1, True)
    assert not Path("m.zarr").exists()
    assert commands("run", *arguments)[0] == 0


def test_a_file_is_whole_or_as_it_was(tmp_path, monkeypatch):
    storage.write(tmp_path / "file", b"old")
    failing(monkeypatch, os, "fsync", errno.ENOSPC, 1)
    with pytest.raises(JobError, match="is full"):
        storage.write(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
