"""A job runs on the kind of worker that it asked for, or not at all."""

import json
import os
import subprocess
import sys

import pytest
import xarray as xr

from pipeline.cluster.launch import Cluster
from pipeline.errors import InputError
from tests.gpu import card
from tests.manual import ROOT


def command(folder, arguments, **environment):
    shared = "--data susy-synthetic --set rows=2000 neurons=30 rank=9 replay_neurons=20 --json"
    words = [ROOT / "workflows/susy.py", "--cache-dir", "c", *shared.split(), *arguments.split()]
    return subprocess.run(
        [sys.executable, "-m", "pipeline.run", *words],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_the_default_cluster_takes_every_gpu_and_records_it(tmp_path):
    card.skip_without_compiler()
    done = command(tmp_path, "--cluster auto", PYTHONPATH=str(card.STAND_INS))
    assert done.returncode == 0, done.stderr
    assert "Cluster: 2 simulated GPU workers" in done.stderr
    machines = xr.open_datatree(json.loads(done.stdout)["store"], engine="zarr").attrs["hardware"]
    assert [(m["device"], m["gpu"]) for m in machines] == [("cuda", "simulated GPU")] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        ("", {"CUDA_VISIBLE_DEVICES": ""}, "For CPUs, use --cluster local"),
        ("--workers 3", {"PYTHONPATH": str(card.STAND_INS)}, "this machine shows 2"),
    ],
)
def test_too_few_gpus_is_an_error(tmp_path, arguments, environment, message):
    done = command(tmp_path, f"--cluster cuda {arguments}", **environment)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not list(tmp_path.glob("results/*"))


def test_a_running_cluster_of_the_wrong_kind_is_refused(client, simulated):
    for kind, wrong, message in [("cuda", client, "2 CPU"), ("local", simulated, "2 simulated")]:
        cluster = Cluster.chosen(kind, scheduler=wrong.scheduler.address)
        with pytest.raises(InputError, match=f"the cluster has {message}"), cluster.connected():
            pass


def test_a_cluster_of_both_kinds_is_refused(simulated):
    def rename(dask_worker, module):
        for plugin in dask_worker.plugins.values():
            if type(plugin).__name__ == "Setup":
                type(plugin).__module__ = module

    one, cluster = list(simulated.nthreads())[:1], Cluster(scheduler=simulated.scheduler.address)
    simulated.run(rename, module="plain", workers=one)
    try:
        with pytest.raises(InputError, match="a job runs on one kind"), cluster.connected():
            pass
    finally:
        simulated.run(rename, module="dask_cuda", workers=one)


@pytest.mark.parametrize("path", sorted((ROOT / "cluster").glob("*.yaml")), ids=lambda p: p.name)
def test_the_cluster_files_load(path):
    assert (Cluster.chosen(str(path)).device == "cuda") == path.name.startswith("gpu")
