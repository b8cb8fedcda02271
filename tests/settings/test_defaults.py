"""A setting that is given counts as given, even where it equals the default."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import Data, ELMRegressor, Fit, InputError, Reading, Replay, Sweep, Workflow
from pipeline.cli import workflow_file
from pipeline.settings import described
from pipeline.terms.dense.algebra.costs import Shape
from pipeline.terms.dense.solvers import auto

WIDE = Shape(rows=100_000, features=10, outputs=1, width=8202)
WAYS = {
    "directly": Fit,
    "by replacing": lambda **given: replace(Fit(), **given),
    "in a sweep": lambda **given: next(Sweep(Fit(), {k: [v] for k, v in given.items()}).cells()),
    "on a worker": lambda **given: pickle.loads(pickle.dumps(Fit(**given))),
    "from the store": lambda **given: Fit(**described(Fit(**given))),
    "in an estimator": lambda **given: pickle.loads(pickle.dumps(ELMRegressor(**given)))._step(),
    "with --set": lambda **given: workflow_file.load(
        Path("fit"), [f"{name}={value}" for name, value in given.items()]
    ).steps["fit"],
}


@pytest.mark.parametrize("way", WAYS)
def test_the_solver_keeps_a_given_rank_and_chooses_one_that_is_left_out(way):
    given = auto.compressed(WAYS[way](neurons=8192, rank=200, refine=0), WIDE)
    left_out = auto.compressed(WAYS[way](neurons=8192), WIDE)
    assert (given.rank, given.refine) == (200, 0)
    assert left_out.rank == 1000
    assert left_out.refine >= 60


def test_a_time_budget_does_not_overrule_given_neurons():
    assert described(Fit(time_budget=5))["neurons"] is None
    with pytest.raises(InputError, match="time_budget chooses"):
        Fit(time_budget=5, neurons=1000)


def test_a_named_solver_takes_the_defaults_as_if_they_were_given():
    sketched = Fit(solver="compressive")
    assert described(sketched) == described(replace(sketched, neurons=1000, rank=200, refine=0))


@pytest.mark.slow
def test_a_default_that_is_given_and_ignored_is_noted(run, csv):
    x = np.random.default_rng(0).normal(size=(40, 2))
    plain = Fit(neurons=3, weights="gaussian", solver="exact")
    tree = run(csv(x, x.sum(axis=1)), plain=plain, given=replace(plain, tolerance=0.01))
    assert not any("ignores" in note for note in tree["plain"].attrs["notes"])
    assert any("ignores tolerance" in note for note in tree["given"].attrs["notes"])


def test_an_older_pickle_means_left_out_by_a_default():
    state = ELMRegressor(1000, rank=50, refine=0).__getstate__()
    del state["version"]
    (old := ELMRegressor()).__setstate__(state)
    assert (old.neurons, old.rank, old.refine) == (None, 50, None)


def test_only_a_number_whose_default_is_none_may_be_none():
    assert Fit(folds=None, penalty=None) == Fit()
    for name, value in ("seed", None), ("noise_inputs", None), ("keep_wild", "yes"), ("folds", 1):
        with pytest.raises(InputError, match=f"{name} cannot be"):
            Fit(**{name: value})


def test_naming_a_fits_loss_makes_the_task_a_regression(run, csv):
    def task(step):
        return Workflow(Data(), {"it": step}).data.task

    assert task(Fit()) == task(Replay(learner="poster", loss="squared")) == "auto"
    assert task(Sweep(Fit(), {"loss": ["auto", "squared"]})) == "regression"
    assert workflow_file.load(Path("fit"), ["loss=squared"]).data.task == "regression"
    x = np.random.default_rng(0).normal(size=(60, 2))
    step = Fit(neurons=3, weights="gaussian", solver="exact", loss="squared")
    assert "rmse" in run(csv(x, (x[:, 0] > 0) * 1), it=step)["it"]
    with pytest.raises(InputError, match="loss cannot be 'hinge'"):
        ELMRegressor(loss="hinge").fit(x, x[:, 0])


def test_an_encoding_that_equals_the_default_still_overrules_a_catalogs():
    listed = Reading(encoding="cp1252", ignore=["note"])
    assert Reading().over(listed) == listed
    assert Reading(encoding="utf-8-sig").over(listed) == Reading(ignore=["note"])
