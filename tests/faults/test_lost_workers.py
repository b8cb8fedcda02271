"""A worker's process is killed with SIGKILL while it runs a task."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from dask.utils import key_split
from distributed import WorkerPlugin

from pipeline import Data, Replay, Workflow
from pipeline.cluster.launch import Cluster
from pipeline.data.parsing.formats import reader
from pipeline.scoring.scores import Score
from pipeline.store import packing
from tests import reference
from tests.faults.processes import saved
from tests.steps import plain_fit

ENOUGH = 6


class Killer(WorkerPlugin):
    """It slows a group's tasks and counts their starts. Once, when it is `due`, it strikes."""

    name = "killer"

    def __init__(self, group, folder, due):
        self.group, self.folder, self.due = group, Path(folder), due

    def transition(self, key, start, finish, **_):
        if finish == "executing" and key_split(key) == self.group:
            with (self.folder / "starts").open("a") as starts:
                starts.write("x")
            time.sleep(0.05)
            if self.due() and not (self.folder / "killed").exists():
                (self.folder / "killed").touch(exist_ok=False)
                (self.folder / "killed").write_text((self.folder / "starts").read_text())
                os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def compare(attempt, client, tmp_path):
    def compare(workflow, group, due):
        """Returns the group's tasks: undisturbed, up to the kill, and in all."""
        trees = []
        for name in "calm", "hit":
            (tmp_path / name).mkdir()
            client.register_plugin(Killer(group, tmp_path / name, due if trees else bool))
            try:
                trees.append(attempt(workflow, name))
            finally:
                client.wait_for_workers(2, 60)
                client.unregister_worker_plugin("killer")
        xr.testing.assert_identical(*trees)
        return [
            len((tmp_path / n).read_text()) for n in ("calm/starts", "hit/killed", "hit/starts")
        ]

    return compare


@pytest.mark.slow
def test_during_ingest(compare, csv, tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "PIECE_BYTES", 15_000)
    workflow = Workflow(Data(csv(*reference.table(3000))), {"fit": plain_fit(neurons=20)})
    pieces = "hit-cache/tables/*/*/zarr.json"
    needed, _, started = compare(
        workflow, "ingest-parse", lambda: len(list(tmp_path.glob(pieces))) >= ENOUGH
    )
    assert needed < started <= needed + 5  # so few wait on the workers at any time


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "name", "rows"),
    [
        (plain_fit(neurons=20, test_rows=100), "gram", 200_000),
        (Replay(neurons=20, partition_rows=150, predictions=True), "prequential", 3000),
    ],
    ids=["reduction", "replay"],
)
def test_during_a_pass(compare, tmp_path, step, name, rows):
    workflow = Workflow(Data("susy-synthetic", rows=rows), {"step": step})
    progress = tmp_path / "hit.zarr.progress"
    needed, before, started = compare(
        workflow, f"step-{name}", lambda: saved(progress, "step", name) >= ENOUGH
    )
    assert needed < started <= needed + before - ENOUGH + 2  # each worker may just have begun one


def test_a_local_worker_is_replaced_however_long_that_takes():
    """Dask gives up on a worker that is absent this long after any one of its deaths."""
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1ms"}),
        Cluster("cpu", workers=1, dashboard="0").connected() as client,
    ):
        [(address, pid)] = client.run(os.getpid).items()
        os.kill(pid, signal.SIGKILL)
        while address in client.nthreads():
            time.sleep(0.01)
        assert client.submit(os.getpid).result(timeout=30) != pid
        assert [nanny.status.name for nanny in client.cluster.workers.values()] == ["running"]


def test_a_worker_that_has_just_joined_can_restore_a_summary():
    """It has imported only what its first task names."""
    content = packing.packed(Score(np.arange(3), {}))
    task = (
        "import sys; from pipeline.store.packing import unpacked;"
        "assert 'pipeline.scoring.scores' not in sys.modules;"
        "print(unpacked(sys.stdin.buffer.read()).main.tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", task], input=content)
    assert printed.strip() == b"[0, 1, 2]"
