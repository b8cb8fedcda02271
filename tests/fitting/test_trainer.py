"""The trainer spends its allowance where the loss falls, and is exact where the data is."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from pipeline import ELMClassifier, ELMRegressor, Fit, InputError
from pipeline.fitting import allowance, trainer
from pipeline.fitting.allowance import Allowance
from pipeline.system.in_process import InProcess
from pipeline.terms.grids import sizes
from pipeline.terms.learner import Learner, Piece
from tests.terms.grids.tables import rmse, stairs
from tests.terms.in_process import blocks, trained


class Scripted(Learner):
    """Its pieces each cost 1, and promise what it is given."""

    cost = start = trained = None

    def __init__(self, *promises):
        self.promises = list(promises)

    def pieces(self, left, rivals):
        return (Piece(lambda: self.promises.pop(0), p, work=1) for p in self.promises[:1])


@pytest.mark.parametrize(("work", "order"), [(3, "aba"), (9, "ababb")])
def test_the_steepest_piece_comes_next_until_none_is_affordable_or_worth_it(work, order):
    learners = {"a": Scripted(0.9, 0.3, 1e-9), "b": Scripted(0.5, 0.1, 0.2)}
    account, done = Allowance(work, np.inf, 1, refit=False), ""
    while chosen := trainer._next_piece(None, learners, account):
        account.spend(*chosen)
        done += chosen[0]
    assert done == order


def ripples(rows, seed=0):
    x = np.random.default_rng(seed).uniform(-2, 2, (rows, 4))
    return x, np.sin(3 * x[:, 0] * x[:, 1]) + (x[:, 2] > 0) * x[:, 3]


def test_more_effort_gives_less_error_and_each_repeats():
    (x, y), (new, truth) = ripples(3000), ripples(1000, seed=1)
    quick, again, normal = (
        ELMRegressor(effort=effort).fit(x, y).predict(new) for effort in ("quick", "quick", None)
    )
    np.testing.assert_array_equal(quick, again)
    assert rmse(normal, truth) < 0.8 * rmse(quick, truth)


def test_an_unknown_effort_is_refused():
    with pytest.raises(InputError, match="quick, normal, best"):
        Fit(effort="fast")


@pytest.mark.parametrize("budget", [0.5, 2])
def test_a_time_budget_is_kept_on_a_clock_that_counts_work(monkeypatch, budget):
    """Grids take twice their estimate here, and finishing takes what the pieces left for later."""
    clock = {"now": 0.0, "later": 0.0}
    spend = Allowance.spend

    def slowly(self, name, piece):
        def do():
            piece.do()
            clock["now"] += 2 * piece.work / allowance.SECOND
            clock["later"] += 2 * piece.later / allowance.SECOND

        spend(self, name, piece._replace(do=do))

    monkeypatch.setattr(Allowance, "spend", slowly)
    monkeypatch.setattr("time.perf_counter", lambda: clock["now"])
    step = Fit(time_budget=budget, test_rows=100)
    next(trainer.train(InProcess(), [step], blocks(step, *ripples(6000))))
    assert 0.6 * budget < sum(clock.values()) <= budget


def test_prices_in_sharp_steps_are_found_to_the_bin():
    def priced(rows, seed):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame(
            rng.integers([300, 90, 12], size=(rows, 3)), columns=["kWh", "days", "month"]
        )
        bands = np.array([20, 45, 130, 400])[np.digitize(x.kWh, [37, 111, 250])]
        return x, (bands * np.where(x.days > 60, 1.7, 1) + 33 * (x.month > 8)).to_numpy()

    (x, y), (new, truth) = priced(4000, 0), priced(1000, 1)
    model = ELMRegressor().fit(x, y + np.random.default_rng(2).normal(0, 0.3, len(y)))
    assert rmse(model.predict(new), truth) < 0.3


def test_a_straight_line_is_as_good_as_by_least_squares():
    rng = np.random.default_rng(0)
    x, slopes = rng.uniform(0, 100, (2500, 3)), [0.3, -2, 5]
    model = ELMRegressor().fit(x[:1500], x[:1500] @ slopes + rng.normal(0, 0.3, 1500))
    assert rmse(model.predict(x[1500:]), x[1500:] @ slopes) < 0.1


def test_a_small_table_gets_grids():
    new, truth = stairs(1000, seed=1, noise=0)
    assert rmse(ELMRegressor().fit(*stairs(300)).predict(new), truth) < 0.35


def test_a_rare_class_that_is_easy_to_tell_gets_undamped_probabilities():
    x = np.random.default_rng(0).integers(50, size=(6000, 4))
    y = (x[:, 0] > 44) & (x[:, 1] < 10)
    model = ELMClassifier().fit(x[:4000], y[:4000])
    assert log_loss(y[4000:], model.predict_proba(x[4000:])) < 1e-3


def test_the_shards_of_a_sorted_table_learn_about_as_well_as_one(monkeypatch):
    (x, y), (new, truth) = ripples(20_000), ripples(1000, seed=1)
    x, y, step = x[y.argsort()], np.sort(y), Fit(neurons=1, weights="gaussian", grids=150)
    alone = trained(step, x, y).scores(new)
    monkeypatch.setattr(sizes, "_LONE_ROWS", 0)
    assert sizes.GridSizes.of(step, blocks(step, x, y)).shards == 2
    assert rmse(trained(step, x, y).scores(new), truth) < 1.2 * rmse(alone, truth)
