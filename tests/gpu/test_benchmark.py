"""The script for a card's first minutes runs, and reports whatever goes wrong in a check."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import psutil
import pytest

from benchmarks.gpu import agreement, boosting, supervisor
from benchmarks.gpu.__main__ import checks
from benchmarks.gpu.rig import SMALL
from pipeline.settings.kinds import SOLVERS
from tests.gpu import card, planted_checks
from tests.manual import ROOT


def results(folder):
    records = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {record["check"]: record for record in records}


@pytest.mark.slow
def test_every_check_passes_at_the_small_size(tmp_path):
    card.skip_without_compiler()
    command = [sys.executable, "-m", "benchmarks.gpu", "--small", "--out", tmp_path]
    environment = os.environ | {"PYTHONPATH": str(card.STAND_INS)}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = results(tmp_path)
    assert list(found) == list(checks())
    assert {f"same-{solver}" for solver in SOLVERS} < set(found)
    assert set(found["susy"]["figures"]) == {"rows", "exact", "compressive", "replay", "auto"}
    assert found["tests"]["figures"]["pytest"].startswith("1 passed")
    assert list(found).index("kernels") < list(found).index("susy")
    table = (tmp_path / "table.md").read_text()
    assert re.search(r"^\| `auto` \| [\d.]+ \| AUC 0\.\d{4} \|$", table, re.MULTILINE)
    assert re.search(r"^\| XGBoost .* \| [\d.]+ \| AUC 0\.\d{4} \|$", table, re.MULTILINE)


def test_a_run_without_xgboost_says_so_and_does_not_pass(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(boosting, "find_spec", lambda _: None)
    monkeypatch.setattr(supervisor._Child, "asked", lambda _, name, check, seconds: check(None))
    assert not supervisor.run({"xgboost": boosting.of_xgboost}, SMALL, tmp_path, 400)
    assert re.search("NOT RUN .* XGBoost is not installed", capsys.readouterr().out)
    assert "Not measured: XGBoost is not installed" in (tmp_path / "table.md").read_text()


@pytest.mark.slow
def test_the_checks_go_on_after_an_error_a_crash_and_a_hang(tmp_path, monkeypatch):
    planted = {
        name: getattr(planted_checks, name)
        for name in ("raises", "misses", "crashes", "passes", "hangs")
    }
    asked = supervisor._Child.asked

    def impatiently(child, name, check, seconds):
        return asked(child, name, check, 1 if name == "hangs" else seconds)

    monkeypatch.setattr(supervisor._Child, "asked", impatiently)
    assert not supervisor.run(planted, SMALL, tmp_path, 400)
    found = results(tmp_path)
    assert {name: (r["verdict"], *r["faults"]) for name, r in found.items()} == {
        "raises": ("FAILED", "ValueError: planted"),
        "misses": ("MISSED",),
        "crashes": ("FAILED", "its process ended"),
        "passes": ("passed",),
        "hangs": ("FAILED", "stopped after 1 s"),
    }
    assert "in raises" in (tmp_path / "log.txt").read_text()
    for pid in found["passes"]["figures"].values():
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_a_check_for_which_no_time_is_left_does_not_pass(tmp_path):
    assert not supervisor.run({"late": planted_checks.passes}, SMALL, tmp_path, 0)
    assert results(tmp_path)["late"]["verdict"] == "NOT RUN"


@pytest.mark.parametrize("wrong", [0.801, np.nan, np.inf])
def test_a_figure_that_is_not_the_cpus_is_a_fault(wrong):
    expected = {"auc": [0.8, np.nan], "accuracy": 0.7}
    assert not agreement.compared(expected, expected).faults
    (fault,) = agreement.compared(expected | {"auc": [wrong, np.nan]}, expected).faults
    assert fault.startswith("auc differs")
