"""Each fault strikes one job four times: in the ingest, a dense fit, a grid fit and a replay."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from benchmarks import stores
from benchmarks.hosts.rig import BUCKET, WORKERS
from benchmarks.hosts.trap import Trap
from pipeline import run
from pipeline.system import storage
from tests import reference
from tests.faults.processes import until
from tests.hosts import hurried

pytestmark = [pytest.mark.hosts, pytest.mark.slow]

WORKFLOW = Path(__file__).with_name("phases.py")
PHASES = ["ingest-parse", "dense-gram", "grids-cells", "replay-prequential"]
DATA = f"{BUCKET}/table.csv"


@pytest.fixture(scope="module")
def undisturbed(rig, tmp_path_factory):
    """Put a table in the object store, and give the result of one process without a network."""
    file = tmp_path_factory.mktemp("undisturbed") / "table.csv"
    x, y = reference.table(100_000, classes=2)
    header = ",".join([*(f"x{i}" for i in range(x.shape[1])), "y"])
    np.savetxt(file, np.column_stack([x, y]), "%.6g", ",", comments="", header=header)
    rig.call(storage.write, storage.place(DATA), file.read_bytes())
    out, cache = file.with_name("out.zarr"), file.with_name("cache")
    assert run.main([str(WORKFLOW), f"--data={file}", f"--out={out}", f"--cache-dir={cache}"]) == 0
    return stores.opened(out)


def others(host):
    return [each for each in WORKERS if each != host]


def host_killed(rig, host, release):
    rig.kill(host)
    release()
    until(lambda: host not in rig.workers())
    rig.start_workers(host)


def host_frozen(rig, host, release):
    rig.network.signal(host, signal.SIGSTOP)
    release()
    until(lambda: host not in rig.workers())
    rig.network.signal(host, signal.SIGCONT)


def link_cut_and_healed(rig, host, release):
    rig.network.drop(host)
    release()
    until(lambda: host not in rig.workers())
    rig.network.heal()


def packets_lost(rig, host, release):
    before = rig.network.dropped()
    rig.network.drop(host, percent=20)
    release()
    until(lambda: rig.network.dropped() > before + 20)
    rig.network.heal()


def store_restarted(rig, host, release):
    rig.kill("store")
    release()
    time.sleep(1)
    rig.start_store()
    rig.wait_for_store()


def worker_late(rig, host, release):
    """A host that has not been in this pass for a while joins it, with an empty memory."""
    rig.kill(late := others(host)[0])
    rig.wait_for_workers(others(late))
    rig.start_workers(late)
    rig.wait_for_workers()
    release()


@pytest.mark.parametrize(
    "fault",
    [host_killed, host_frozen, link_cut_and_healed, packets_lost, worker_late, store_restarted],
)
def test_a_fault_in_each_phase_changes_no_bit(rig, undisturbed, fault, tmp_path):
    place, trap = f"{BUCKET}/{fault.__name__}", Trap(tmp_path, PHASES)
    rig.wait_for_workers()
    rig.ask(lambda client: client.register_plugin(trap))
    arguments = WORKFLOW, f"--data={DATA}", f"--out={place}/out.zarr", f"--cache-dir={place}/cache"
    job = rig.job(*arguments, module=hurried.__name__)

    for phase in PHASES:
        until(lambda phase=phase: trap.caught(phase) or job.poll() is not None, 120)
        assert trap.caught(phase), job.stdout.read()
        fault(rig, trap.caught(phase), lambda phase=phase: trap.release(phase))
    printed, _ = job.communicate(timeout=120)
    assert job.returncode == 0, printed
    rig.wait_for_workers()
    found = rig.call(stores.opened, f"{place}/out.zarr")
    for step in "dense", "grids", "replay":
        xr.testing.assert_identical(found[step], undisturbed[step])
