"""A worker measures its rates once, and they steer the solver of a large problem."""

import json
from dataclasses import asdict, astuple, replace

import pytest

from pipeline import Fit
from pipeline.terms.dense import machine_rates
from pipeline.terms.dense.algebra.costs import Rates, Shape
from tests import reference
from tests.terms.in_process import fitted


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(machine_rates, "_TRIALS", [Shape(256, 3, 1, 40)])


@pytest.mark.parametrize("damage", ["", "[1]", '{"thin": 0}', '{"thin": "a"}', '{"other": 1}'])
def test_rates_are_measured_once_and_again_only_if_their_file_is_damaged(tmp_path, damage):
    first = machine_rates.kept(False)
    assert machine_rates.kept(False) == first != Rates()
    assert min(astuple(first)) > 0
    [file] = tmp_path.glob("*/*")
    file.write_text(damage)
    assert asdict(machine_rates.kept(False)) == json.loads(file.read_text())


def test_rates_that_cannot_be_kept_are_the_usual_ones(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert machine_rates.kept(False) == Rates()


def test_the_kept_rates_choose_the_solver_of_a_large_problem_alone(monkeypatch, tmp_path):
    step, table = Fit(neurons=30, weights="gaussian", precision="float32"), reference.table(3000)
    assert "Chose the exact" in fitted(step, *table).attrs["reasons"][0]
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(machine_rates, "_WORTH_MEASURING", 0)
    machine_rates.kept(False)
    [file], quick = tmp_path.glob("*/*"), Rates(read=1, thin=0.01, wait=1)
    for rates, solver in (quick, "preconditioned"), (replace(quick, wait=1e12), "exact"):
        file.write_text(json.dumps(asdict(rates)))
        assert f"Chose the {solver}" in fitted(step, *table).attrs["reasons"][0]
