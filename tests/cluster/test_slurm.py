"""The Slurm files, on a Slurm of one node. Each test outlasts a job's time limit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

from benchmarks import stores
from tests import skips
from tests.manual import ROOT

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason=skips.NO_ROOT),
    pytest.mark.skipif(not shutil.which("slurmctld"), reason="it needs slurm-wlm and munge"),
]
# The learner sleeps in the first job, so that the run outlasts its time limit on any machine, with
# its cores free. What follows that job need not wait.
WORKFLOW = """
import os, time
from pipeline import Data, Fit, Replay, Workflow

class Sleeper:
    def predict_one(self, x):
        return 0

    def learn_one(self, x, y):
        if os.environ.get("SLURM_JOB_ID") == "1" and "SLURM_RESTART_COUNT" not in os.environ:
            time.sleep(0.012)

def workflow():
    steps = {f"wait{i}": Replay(learner=Sleeper(), partition_rows=100) for i in range(8)}
    return Workflow(Data("sea", rows=1000), {"fit": Fit(neurons=20), **steps})
"""


@pytest.fixture
def compare(tmp_path, commands):
    def compare(*command):
        """Returns the output. The store must be the one that an ordinary cluster makes."""
        Path("flow.py").write_text(WORKFLOW)
        arguments = ["flow.py", "--cache-dir", "cache", "--out", "slurm.zarr"]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["timeout", "400", ROOT / "cluster/slurm/one-node.sh", *command, *arguments],
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        log = done.stderr + "".join(file.read_text() for file in tmp_path.glob("*.log"))
        print(log)
        assert done.returncode == 0
        assert commands("run", "flow.py", "--out", "calm.zarr")[0] == 0
        xr.testing.assert_identical(stores.opened("slurm.zarr"), stores.opened("calm.zarr"))
        return log

    return compare


@pytest.mark.slow
def test_workers_are_replaced_at_their_time_limit(compare):
    keys = (ROOT / "cluster/slurm.yaml").read_text().replace("01:00:00", "00:01:00")
    Path("slurm.yaml").write_text(keys.replace("# interface: ib0", "interface: lo"))
    log = compare(sys.executable, "-m", "pipeline.run", "--cluster", "slurm.yaml")
    assert re.search(r"Slurm job \d+ has ended, and is replaced", log)
    assert "ssh -N -L" in log
    assert not list(Path("slurm-logs").glob(".*"))


@pytest.mark.slow
def test_a_batch_job_queues_itself_again_and_goes_on(compare):
    limits = "--time=2", "--signal=B:USR1@60"
    log = compare("sbatch", "--wait", *limits, ROOT / "cluster/slurm/job.sbatch")
    assert "was interrupted" in log
    assert "fit: kept from an earlier attempt" in log
