"""The same command continues an interrupted run, and refuses any other."""

import itertools
import json
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest
import xarray as xr

from pipeline import Data, Fit, InputError, Replay, StoredModel, Sweep, Workflow
from pipeline.cluster.launch import Cluster
from pipeline.jobs.plan import FitPlan
from pipeline.jobs.replay_plan import ReplayPlan
from pipeline.replaying import chains
from pipeline.store import progress
from pipeline.store.signature import signature
from tests import reference
from tests.steps import PLAIN_SETTINGS, plain_fit

DATA = Data("sea", rows=40_000)  # ten blocks, of few columns
TWO_STEPS = {"first": plain_fit(neurons=10), "second": Replay(neurons=10, partition_rows=100)}
STEPS = {
    "auto": Fit(neurons=30, probabilities=True, grids=0),
    "grids": plain_fit(neurons=30, grids=8),
    "compressive": plain_fit(neurons=30, solver="compressive", rank=10, power_iterations=1),
    "automatic-rank": plain_fit(neurons=30, solver="compressive", rank="auto", sketch="srht"),
    "preconditioned": plain_fit(neurons=30, solver="preconditioned"),
    "pinv": plain_fit(neurons=30, solver="pinv"),
    "pruned": plain_fit(neurons=30, solver="pruned", rank=10),
    "trop": plain_fit(neurons=30, solver="trop", plasticity="cv"),
    "replay": Replay(neurons=8, max_neurons=20, delay=7, partition_rows=4000, predictions=True),
    "fits": Sweep(plain_fit(), {"neurons": [5, 10, 15]}, repetitions=3),
    "replays": Sweep(Replay(partition_rows=4000), {"neurons": [5, 10, 15]}, repetitions=1),
}


@pytest.fixture
def half_done(attempt, csv):
    """Its first step is finished."""
    workflow = Workflow(Data(csv(*reference.table(1500))), TWO_STEPS)
    with (
        patch.object(ReplayPlan, "run", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        attempt(workflow, "out")
    return workflow


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPS)
def test_interruptions_change_no_bit(attempt, name, capsys, monkeypatch):
    workflow = Workflow(DATA, {"step": STEPS[name]})
    expected = attempt(workflow, "calm")
    result, saved = None, set()
    save, saves = progress.SavedStep.save, itertools.count()

    def interrupted(step, pass_name, digest, parts, *rest):
        save(step, pass_name, digest, parts, *rest)
        saved.update((pass_name, span) for span in parts)
        if next(saves) % 2 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress.SavedStep, "save", interrupted)
    # How many attempts it takes depends on timing, but each must get further than all before it.
    while result is None:
        before = len(saved)
        with suppress(KeyboardInterrupt):
            result = attempt(workflow, "out")
        assert result is not None or len(saved) > before
    xr.testing.assert_identical(result, expected)
    assert re.search(r"[1-9][\d,]* of [\d,]+ \w+ were saved", capsys.readouterr().err)


def interrupt_at_first_save(attempt, workflow):
    save = progress.SavedStep.save

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with patch.object(progress.SavedStep, "save", interrupted), pytest.raises(KeyboardInterrupt):
        attempt(workflow, "out")


@pytest.mark.slow
def test_a_wide_replay_is_saved_within_fewer_rows(attempt, capsys):
    step = Replay(neurons=4500, learner="poster")
    workflow = Workflow(Data("susy-synthetic", rows=140_000), {"step": step})
    interrupt_at_first_save(attempt, workflow)
    result = attempt(workflow, "out")
    assert re.search(r"(65,536|131,072) of 140,000 rows were saved", capsys.readouterr().err)
    whole = replace(workflow, steps={"step": replace(step, partition_rows=140_000)})
    xr.testing.assert_equal(result["step"], attempt(whole, "calm")["step"])


@pytest.mark.slow
def test_a_state_saved_with_as_many_partitions_of_another_size_is_not_used(attempt, monkeypatch):
    """As when a run moves between CPUs and GPUs."""
    step = Replay(neurons=1000, learner="poster")
    workflow = Workflow(Data("susy-synthetic", rows=250_000), {"step": step})
    monkeypatch.setattr(chains, "_PARTITION_ROWS", 2 * 65_536)
    interrupt_at_first_save(attempt, workflow)
    monkeypatch.setattr(chains, "_PARTITION_ROWS", 3 * 65_536)
    xr.testing.assert_identical(attempt(workflow, "out"), attempt(workflow, "calm"))


@pytest.mark.slow
def test_finished_steps_are_kept_and_the_store_waits_for_the_last(attempt, half_done, tmp_path):
    assert not (tmp_path / "out.zarr").exists()
    with pytest.raises(InputError, match="is unfinished"):
        StoredModel(tmp_path / "out.zarr")
    with patch.object(FitPlan, "run", side_effect=AssertionError):
        result = attempt(half_done, "out")
    xr.testing.assert_identical(result, attempt(half_done, "calm"))
    assert not list(tmp_path.glob("*.progress"))


@pytest.mark.slow
def test_a_damaged_save_is_made_again(attempt, half_done, tmp_path):
    kept = tmp_path / "out.zarr.progress/steps/first"
    kept.write_bytes(kept.read_bytes().replace(b"float", b"flaot", 1))
    xr.testing.assert_identical(attempt(half_done, "out"), attempt(half_done, "calm"))


@pytest.mark.slow
@pytest.mark.parametrize("state", ["an interrupted", "a finished"])
def test_other_settings_or_data_are_refused_with_what_differs(attempt, half_done, state):
    if state == "a finished":
        attempt(half_done, "out")
    other = replace(half_done, steps=TWO_STEPS | {"first": plain_fit(neurons=11)})
    with pytest.raises(InputError, match=f"{state} run .* first.neurons was 10, and is 11"):
        attempt(other, "out")
    with Path(half_done.data.source).open("a") as file:
        file.write("1,2,3,4,5\n")
    with pytest.raises(InputError, match=r": the data has changed\. "):
        attempt(half_done, "out")
    assert attempt(other, "out", overwrite=True)["first/model/dense"].sizes["neuron"] == 11


def test_progress_from_other_code_is_refused(attempt, half_done, monkeypatch):
    monkeypatch.setattr(progress, "release", lambda: "9.9")
    with pytest.raises(InputError, match=r'release was .*, and is "9.9"'):
        attempt(half_done, "out")


@pytest.mark.slow
def test_a_finished_run_returns_its_results_without_workers(commands, csv, tmp_path):
    file = Path(csv(*reference.table(200)))
    arguments = "--set", "neurons=5", *PLAIN_SETTINGS, "--out", "out.zarr", "--json"
    first = commands("run", "fit", "--data", file, *arguments)
    shutil.rmtree("cache")
    moved = file.rename(tmp_path / "moved.csv")
    with patch.object(Cluster, "linked", side_effect=AssertionError):
        second = commands("run", "fit", "--data", moved, *arguments)
    assert second[:2] == first[:2]
    assert json.loads(first[1])["peak_memory"]["fit"] > 2**26
    assert not Path("cache/tables").exists()

    next(Path("out.zarr/fit/model/dense/beta/c").rglob("0/0")).unlink()
    status, _, err = commands("run", "fit", "--data", moved, *arguments)
    assert (status, "is damaged" in err) == (2, True)


LEARNER = """
import functools, threading
from river import base, tree
DEPTH = 3

class Mine(base.Classifier):
    def __init__(self, rate):
        super().__init__()
        self.parts = rate, threading.Lock(), tree.HoeffdingTreeClassifier(DEPTH)
    @property
    def a(self): return 4
    @staticmethod
    def b(): return 5
    @functools.cached_property
    def c(self): return 6
    def learn_one(self, x, y): return 7

made = Mine(8)
"""


def test_a_users_learner_is_told_by_its_code_and_parameters():
    def learner(source):
        names = {"__name__": "<run_path>"}
        exec(source, names)
        return signature(names["made"])

    assert learner(LEARNER) == learner("# a comment\n" + LEARNER)
    assert len({learner(LEARNER.replace(digit, "9")) for digit in "9345678"}) == 7


def test_a_grid_in_another_order_is_another_run(attempt):
    def swept(grid):
        return attempt(Workflow(Data("sea", rows=200), {"s": Sweep(plain_fit(), grid)}), "out")

    grid = {"size": {"small": {"neurons": 2}, "large": {"neurons": 4}}, "activation": ["relu"]}
    xr.testing.assert_identical(swept(grid), swept(grid))
    for other in (
        dict(reversed(grid.items())),
        grid | {"size": dict(reversed(grid["size"].items()))},
    ):
        with pytest.raises(InputError, match="is in another order"):
            swept(other)


def test_a_fresh_replay_is_not_taken_for_one_that_goes_on(attempt, tmp_path):
    fresh = Replay(neurons=4)
    attempt(Workflow(Data("sea", rows=200), {"r": fresh}), "out")
    going_on = replace(fresh, start_from=tmp_path / "out.zarr")
    with pytest.raises(InputError, match="start_from was false"):
        attempt(Workflow(Data("sea", rows=200), {"r": going_on}), "out")
