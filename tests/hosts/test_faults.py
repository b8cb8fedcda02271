"""Each fault strikes one job four times: in the ingest, a dense fit, a grid fit and a replay."""

import signal
import time
from functools import partial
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
PHASES = ["ingest-parse", "dense-gram", "grids-steps", "replay-prequential"]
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
    """A host leaves, and a new worker from it joins while the pass is under way."""
    rig.kill(late := others(host)[0])
    rig.wait_for_workers(others(late))
    rig.start_workers(late)
    rig.wait_for_workers()
    release()


@pytest.fixture
def job(rig, tmp_path, undisturbed):
    """Start the workflow, wait for it to be held in a phase, or check that it ends as it should."""
    place = f"{BUCKET}/{tmp_path.name}-{time.time_ns()}"
    arguments = WORKFLOW, f"--data={DATA}", f"--out={place}/out.zarr", f"--cache-dir={place}/cache"

    class Job:
        def start(self, phases, *more):
            self.trap = trap = Trap(tmp_path, phases)
            rig.wait_for_workers()
            rig.ask(lambda client: client.register_plugin(trap))
            self.process = rig.job(*arguments, *more, module=hurried.__name__)

        def held_in(self, phase):
            until(lambda: self.trap.caught(phase) or self.process.poll() is not None, 240)
            assert self.trap.caught(phase), self.process.stdout.read()
            return self.trap.caught(phase), partial(self.trap.release, phase)

        def ends_undisturbed(self):
            printed, _ = self.process.communicate(timeout=240)
            assert self.process.returncode == 0, printed
            found = rig.call(stores.opened, f"{place}/out.zarr")
            for step in "dense", "grids", "replay":
                xr.testing.assert_identical(found[step], undisturbed[step])

    return Job()


@pytest.mark.parametrize(
    "fault",
    [host_killed, host_frozen, link_cut_and_healed, packets_lost, worker_late, store_restarted],
)
def test_a_fault_in_each_phase_changes_no_bit(rig, job, fault):
    job.start(PHASES)
    for phase in PHASES:
        fault(rig, *job.held_in(phase))
    job.ends_undisturbed()
    rig.wait_for_workers()  # every host has come back


def test_a_store_that_stays_away_ends_the_job_and_the_same_command_finishes_it(rig, job):
    job.start(["grids-steps"], "--impatient")
    _, release = job.held_in("grids-steps")
    rig.kill("store")
    release()
    printed, _ = job.process.communicate(timeout=240)
    rig.start_store()
    rig.wait_for_store()
    assert (job.process.returncode, "Traceback" in printed) == (1, False)
    assert "Check that disk or service" in printed
    finished = len(job.trap.starts("dense-gram"))
    job.start([])
    job.ends_undisturbed()
    assert len(job.trap.starts("dense-gram")) == finished
