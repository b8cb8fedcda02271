"""Three hosts give the bits of one, and send each other little."""

import pytest
import xarray as xr

from benchmarks import stores
from benchmarks.hosts.rig import BUCKET, WORKERS
from pipeline.system import storage
from tests.faults.processes import until

pytestmark = [pytest.mark.hosts, pytest.mark.slow]


def finished(job):
    printed, _ = job.communicate(timeout=400)
    assert job.returncode == 0, printed
    assert "3 CPU workers at tls://" in printed


@pytest.mark.parametrize(
    ("workflow", "settings"),
    [("susy", "rows=30000 neurons=100 rank=30 replay_neurons=40"), ("fit", "rows=20000")],
)
def test_three_hosts_give_the_bits_of_one(rig, commands, workflow, settings):
    arguments = workflow, "--data=susy-synthetic", "--set", *settings.split()
    job = rig.job(*arguments, f"--out={BUCKET}/{workflow}.zarr")
    assert commands("run", *arguments, "--out=here.zarr")[0] == 0
    finished(job)
    there = rig.call(stores.opened, f"{BUCKET}/{workflow}.zarr")
    xr.testing.assert_identical(there, stores.opened("here.zarr"))


def test_rows_reach_a_host_once_and_never_pass_between_workers(rig):
    cache, before = f"{BUCKET}/traffic", rig.network.traffic()
    settings = "rows=1500000", "neurons=50", "weights=gaussian", "solver=preconditioned"
    places = f"--cache-dir={cache}", f"--out={BUCKET}/traffic.zarr"
    finished(rig.job("fit", "--data=susy-synthetic", *places, "--set", *settings))
    sent = rig.network.traffic() - before
    table = rig.call(lambda: sum(storage.sizes(storage.place(cache)).values()))
    read = [sent["store", host] for host in WORKERS]
    assert sum(read) > table
    assert max(read) < 1.05 * table
    assert sum(sent[source, target] for source in WORKERS for target in WORKERS) < table / 3
    until(lambda: not list(rig.folder.glob("*/tmp/pipeline-rows-*")), 10)
