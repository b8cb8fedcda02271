import gc
import importlib
import itertools
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks import stores
from pipeline import Data, Workflow, run_workflow
from pipeline.cluster import saving
from pipeline.cluster.launch import Cluster
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.jobs.attempt import Attempt
from tests import skips

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
LONGEST = "tests/cluster/test_slurm", "tests/gpu/", "tests/hosts/", "tests/test_", "tests/faults/"


def pytest_configure(config):
    if os.environ.get("FAIL_ON_SKIP"):
        config.pluginmanager.register(skips)


def pytest_collection_modifyitems(items):
    """Begin with the files that take longest, or one of them would end the run alone."""
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST))


def pytest_collection_finish():
    gc.freeze()  # or every full collection would scan all that was imported
    threadpool_limits(1)  # idle BLAS threads spin, on cores that the workers need


@pytest.fixture(scope="session")
def client():
    with Cluster("cpu", workers=2, dashboard="0").connected() as client:
        yield client


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("PIPELINE_DATA_DIR"):
        pytest.skip(skips.NO_DATA)
    return Path(os.environ["PIPELINE_DATA_DIR"]).resolve()


@pytest.fixture
def csv(tmp_path):
    """Write columns to a new CSV file with the header x0, x1, ..., y."""
    numbers = itertools.count()

    def write(x, y):
        path = tmp_path / f"table{next(numbers)}.csv"
        names = [f"x{i}" for i in range(x.shape[1])]
        np.savetxt(
            path, np.column_stack([x, y]), "%.17g", ",", comments="", header=",".join([*names, "y"])
        )
        return str(path)

    return write


@pytest.fixture
def commands(tmp_path, monkeypatch, capsys, client):
    """Run one on the shared cluster, in a scratch folder. Gives the status and both outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PIPELINE_DATA_DIR", raising=False)

    def command(name, *arguments):
        shared = ["--offline", "--cache-dir", "cache", "--scheduler", client.scheduler.address]
        main = importlib.import_module(f"pipeline.{name}").main
        return main([*map(str, arguments), *shared * (name != "report")]), *capsys.readouterr()

    return command


@pytest.fixture
def run(client, tmp_path):
    """Run steps on the cluster, and return the store as a user would open it."""
    numbers = itertools.count()

    def run(data, *, on=client, data_dir=None, **steps):
        workflow = Workflow(data if isinstance(data, Data) else Data(data), steps)
        out = tmp_path / f"result{next(numbers)}.zarr"
        run_workflow(
            workflow, on, out, cache_dir=tmp_path / "cache", data_dir=data_dir, offline=True
        )
        return xr.open_datatree(out, engine="zarr").load()

    return run


@pytest.fixture
def attempt(client, tmp_path, monkeypatch):
    """Run a workflow into the store of this name, saving all the time, and open the store."""
    monkeypatch.setattr(saving, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(saving, "_SHARE", 1)

    def attempt(workflow, name, overwrite=False, on=client):
        places, out = Places(tmp_path / f"{name}-cache"), tmp_path / f"{name}.zarr"
        with Workers(on, places.cache) as workers:
            Attempt(workflow, places, workers, out, overwrite, save_every=0).run()
        return stores.opened(out)

    return attempt
