"""A small job runs in the command's own process, with the results that a cluster gives."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

from benchmarks import stores
from pipeline import run
from pipeline.cluster import workers
from tests import reference
from tests.faults.processes import running

NO_CLUSTER = "No cluster: the job is small. For a dashboard, add --dashboard 8787."
# Enough rows for several blocks, and one step of each kind.
WORKFLOW = """
from pipeline import Data, Fit, Replay, Sweep, Workflow

def workflow():
    fit = dict(neurons=30, weights="ternary")
    return Workflow(Data("susy-synthetic", rows=80_000), {
        "exact": Fit(solver="exact", **fit),
        "sketched": Fit(solver="compressive", rank=9, sketch="srht", **fit),
        "iterated": Fit(solver="preconditioned", **fit),
        "gridded": Fit(grids=4, **fit),
        "replay": Replay(neurons=10, predictions=True, partition_rows=50_000),
        "fits": Sweep(Fit(**fit), {"neurons": [5, 9]}),
        "replays": Sweep(Replay(neurons=5), {"neurons": [3, 4, 5]}),
    })
"""
TWO_STEPS = """
from pipeline import Data, Fit, Workflow

def workflow():
    steps = {"first": Fit(neurons=5, weights="ternary"), "second": Fit(weights="ternary")}
    return Workflow(Data("susy-synthetic", rows=3000), steps)
"""
SHARED = ["--cache-dir", "cache", "--verbose"]
RUN = ["all.py", *SHARED, "--out"]


def own_process(folder, name, *arguments):
    """Give a command's log, and the modules that it imported."""
    words = [sys.executable, "-X", "importtime", "-m", f"pipeline.{name}", *arguments]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stderr, set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE))


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    (folder / "all.py").write_text(WORKFLOW)
    return folder, *own_process(folder, "run", *RUN, "alone.zarr")


@pytest.fixture
def unasked(tmp_path, monkeypatch, capsys, csv):
    """Run a tiny fit with no cluster option but those given, and give its status and log."""
    monkeypatch.chdir(tmp_path)
    fit = ["fit", "--data", csv(*reference.table(200)), "--cache-dir", "cache", "--out", "o.zarr"]

    def unasked(*options, size="neurons=5"):
        status = run.main([*fit, "--verbose", "--set", size, "grids=0", *options])
        return status, capsys.readouterr().err

    return unasked


@pytest.mark.slow
def test_every_kind_of_step_gives_the_bits_of_a_cluster(alone, commands):
    folder, log, modules = alone
    assert log.count(NO_CLUSTER) == 1
    assert "exact: gram: " in log
    assert not {"distributed", "requests"} & modules
    status, _, log = commands("run", folder / "all.py", "--verbose", "--out", "there.zarr")
    assert (status, NO_CLUSTER in log, "2 CPU workers" in log) == (0, False, True)
    xr.testing.assert_identical(stores.opened(folder / "alone.zarr"), stores.opened("there.zarr"))


@pytest.mark.slow
def test_predictions_are_those_of_a_cluster_and_need_no_optimiser(alone, commands):
    folder = alone[0]
    given = [folder / "alone.zarr", "--data", folder / "new.csv", "--step", "gridded", "--out"]
    names = xr.open_datatree(given[0], engine="zarr")["gridded/model"].attrs["inputs"]
    x, _ = reference.table(3000, inputs=len(names))
    given[2].write_text("\n".join(",".join(map(str, row)) for row in [names, *x]))
    assert commands("predict", *given, "there.csv")[0] == 0  # which also fills Numba's cache
    log, modules = own_process(folder, "predict", *given, "here.csv", *SHARED)
    assert NO_CLUSTER in log
    assert "numba" in modules
    assert not {"scipy.optimize", "distributed"} & modules
    assert (folder / "here.csv").read_bytes() == Path("there.csv").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL], ids=["sigterm", "sigkill"])
def test_a_stopped_job_goes_on_from_its_finished_steps(tmp_path, monkeypatch, capsys, stop):
    monkeypatch.chdir(tmp_path)
    Path("all.py").write_text(TWO_STEPS)
    words = [sys.executable, "-m", "pipeline.run", *RUN, "stopped.zarr"]
    with running(words, stderr=subprocess.PIPE, text=True) as job:
        next(line for line in job.stderr if "second: survey" in line)
        job.send_signal(stop)
        rest = job.stderr.read()
        assert job.wait() == (1 if stop == signal.SIGTERM else -stop)
    if stop == signal.SIGTERM:
        assert "was interrupted" in rest
        assert "stopped.zarr" in rest.partition("To go on")[2]
    assert "Traceback" not in rest
    assert not Path("stopped.zarr").exists()
    assert run.main([*RUN, "stopped.zarr"]) == run.main([*RUN, "calm.zarr"]) == 0
    assert "first: kept from an earlier attempt" in capsys.readouterr().err
    xr.testing.assert_identical(stores.opened("stopped.zarr"), stores.opened("calm.zarr"))


def test_the_store_says_what_ran_it_and_the_environment_is_put_back(unasked):
    before = dict(os.environ)
    status, log = unasked()
    assert (status, NO_CLUSTER in log, dict(os.environ)) == (0, True, before)
    tree = xr.open_datatree("o.zarr", engine="zarr")
    assert [machine["device"] for machine in tree.attrs["hardware"]] == ["cpu"]
    assert tree["fit"].attrs["workers"] == "1 process"


class Started(Exception):
    pass


@pytest.fixture
def no_cluster(monkeypatch):
    def link(_):
        raise Started

    monkeypatch.setattr(workers.Workers, "link", property(link))
    monkeypatch.setattr(workers.forks, "start_server", lambda: None)


@pytest.mark.parametrize(
    "options",
    [
        "--cluster auto",
        "--workers 1",
        "--memory-limit 1GiB",
        "--dashboard 0",
        "--wait 9",
        "--save-every 5",
        "--performance-report report.html",
        "--set neurons=3000",
        "--data susy-synthetic --set rows=2e5 neurons=2900",
    ],
)
def test_a_cluster_option_or_much_work_gets_a_cluster(unasked, no_cluster, options):
    with pytest.raises(Started):
        unasked(*options.split())


def test_a_long_time_budget_gets_a_cluster(unasked, no_cluster):
    with pytest.raises(Started):
        unasked(size="time_budget=60")


def test_a_task_that_runs_out_of_memory_fails_the_job(unasked, monkeypatch):
    def tree(*_):
        raise MemoryError("Unable to allocate 9 TiB")

    monkeypatch.setattr(workers.in_process, "tree", tree)
    status, log = unasked()
    assert status == 1
    assert "ran out of memory: Unable to allocate 9 TiB. Lower neurons" in log


@pytest.mark.parametrize(
    ("settings", "small"),
    [
        ("solver=auto", True),
        ("solver=exact", False),
        ("solver=auto class_weights=balanced", True),
        ("solver=auto weight=1", False),
    ],
)
def test_a_fit_is_sized_by_the_solver_that_it_will_get(unasked, monkeypatch, settings, small):
    def expect(_, work, __):
        raise Started(work <= workers.SMALL_WORK)

    monkeypatch.setattr(workers.Workers, "expect", expect)
    large = "--data susy-synthetic --set rows=3e5 neurons=1800 weights=gaussian"
    with pytest.raises(Started, match=str(small)):
        unasked(*large.split(), *settings.split())
