import gc
import importlib
import itertools
import math
import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings
from threadpoolctl import threadpool_limits

from benchmarks import stores
from pipeline import Data, Workflow
from pipeline.cluster import saving, workers
from pipeline.cluster.launch import Cluster
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.jobs.attempt import Attempt
from tests import skips
from tests.running import ran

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


@pytest.fixture
def cluster(client, request, monkeypatch):
    """The shared cluster's client, or None for a test that is marked no_cluster."""
    if not request.node.get_closest_marker("no_cluster"):
        return client
    monkeypatch.setattr(workers, "SMALL_WORK", math.inf)
    return None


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
def commands(tmp_path, monkeypatch, capsys, cluster):
    """Run a command in a scratch folder, and give its status and both outputs."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PIPELINE_DATA_DIR", raising=False)

    def command(name, *arguments):
        shared = ["--offline", "--cache-dir", "cache"]
        shared += ["--scheduler", cluster.scheduler.address] if cluster else []
        main = importlib.import_module(f"pipeline.{name}").main
        return main([*map(str, arguments), *shared * (name != "report")]), *capsys.readouterr()

    return command


@pytest.fixture
def run(cluster, tmp_path):
    """Run steps, and return the store as a user would open it."""
    numbers = itertools.count()

    def run(data, *, on=cluster, data_dir=None, **steps):
        workflow = Workflow(data if isinstance(data, Data) else Data(data), steps)
        out = tmp_path / f"result{next(numbers)}.zarr"
        ran(workflow, out, on, tmp_path / "cache", data_dir)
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
