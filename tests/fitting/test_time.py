"""Testing on later rows, whatever the order of the file."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pipeline import Data, Fit, InputError, Replay, StoredModel
from pipeline.data.blocks import Blocks
from pipeline.data.splitting import timeline
from pipeline.data.splitting.held_back import HeldBack
from pipeline.jobs.plan import plan
from tests.steps import plain_fit


def demand(days=300, shops=10):
    """Make a table in the order of its days, which begin with 2024."""
    rng, rows = np.random.default_rng(0), days * shops
    day, price = np.arange(rows) // shops, rng.uniform(1, 3, rows)
    return pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "shop": np.arange(rows) % shops,
            "price": price,
            "sold": 3 * (day % 7 > 4) - price + rng.normal(0, 0.3, rows),
        }
    )


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


@pytest.fixture
def sides(posed):
    """Give the training rows and the test rows as data frames, and the blocks."""

    def sides(frame, step, **data):
        raw = Blocks.of(step, posed(frame, **data), None)
        read = [
            np.concatenate([raw.table_rows(block, test=test) for block in raw.holding(test=test)])
            for test in (False, True)
        ]
        return *(pd.DataFrame(rows, columns=frame.columns) for rows in read), raw

    return sides


@pytest.mark.slow
@pytest.mark.parametrize("grids", [0, 8])
def test_the_scores_are_those_of_the_later_rows(run, tmp_path, grids):
    frame = shuffled(demand())
    frame.iloc[:7, 0] = pd.NaT
    frame.to_csv(file := tmp_path / "t.csv", index=False)
    step = plain_fit(neurons=30, grids=grids, test_after=date(2024, 8, 31))
    fit, later = run(Data(file, time="day"), fit=step)["fit"], frame[frame["day"] > "2024-08-31"]
    predicted = StoredModel(tmp_path / "result0.zarr").predict(later)
    expected = metrics.root_mean_squared_error(later["sold"], predicted)
    assert float(fit["rmse"]) == pytest.approx(expected, rel=1e-5)
    assert (fit["test_rows"], fit["train_rows"]) == (len(later), len(frame) - len(later) - 7)
    assert (fit.attrs["split"], fit.attrs["tested_after"]) == ("time", "2024-08-31")
    if grids:  # the time then reaches the model only through the trend
        assert "day" not in fit["model/dense"]["feature"]
        assert fit["model/trend/knots"].max() >= pd.Timestamp("2024-08-31").timestamp()
    else:
        latest = fit["model/dense/input_max"].sel(feature="day")
        assert latest == pd.Timestamp("2024-08-31").timestamp()
    assert "Rows left out, as they have no target or time: 7." in fit.attrs["notes"]


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({}, 600),
        ({"test_fraction": 0.1}, 300),
        ({"test_rows": 52}, 50),
        ({"test_rows": 1}, 10),
        ({"test_after": 20241020}, 60),
        ({"test_after": np.datetime64("2024-10-20T23:00")}, 60),
        ({"test_after": "2024-10-20T01:00+02:00"}, 70),
    ],
)
def test_the_latest_rows_are_tested_and_no_day_is_parted(sides, settings, rows):
    train, test, _ = sides(shuffled(demand()), Fit(**settings), time="day")
    assert (len(train), len(test)) == (3000 - rows, rows)
    assert train["day"].max() < test["day"].min()


def test_a_long_table_is_cut_by_a_sample_that_has_its_last_time(sides, monkeypatch):
    monkeypatch.setattr(timeline, "_SAMPLED", 500)
    frame = shuffled(demand().assign(day=np.arange(3000)))
    assert len(sides(frame, Fit(), time="day")[1]) == pytest.approx(600, rel=0.25)
    assert sides(frame, Fit(test_after=2998), time="day")[1]["day"].tolist() == [2999]


def test_with_groups_the_test_rows_are_later_and_in_other_groups(sides):
    train, test, raw = sides(shuffled(demand()), Fit(), time="day", groups="shop")
    assert train["day"].max() < test["day"].min()
    assert not set(train["shop"]) & set(test["shop"])
    assert (raw.split.rows_aside, raw.split.unusable_rows) == (3000 - len(train) - len(test), 0)


def test_the_rows_held_back_are_the_latest(sides):
    train, _, raw = sides(shuffled(demand()), Fit(), time="day")
    (block,) = raw.holding(test=False)
    held, judged = HeldBack.like_the_test(raw, 0.1).of(raw, block, train.to_numpy())
    assert held.sum() == judged.sum() == 240
    assert train["day"][~held].max() < train["day"][held].min()


@pytest.mark.parametrize("first_year_rows", [0, 30])
@pytest.mark.parametrize("groups", [None, "shop"])
def test_a_time_too_coarse_to_hold_back_by_is_passed_over(sides, first_year_rows, groups):
    frame = demand().assign(day=2020 + np.digitize(np.arange(3000), [first_year_rows, 2400]))
    train, _, raw = sides(frame, Fit(test_after=2021), time="day", groups=groups)
    (block,) = raw.holding(test=False)
    held, judged = HeldBack.like_the_test(raw, 0.1).of(raw, block, train.to_numpy())
    assert 0.05 < judged.mean() <= held.mean() < 0.3
    assert not groups or set(train["shop"][held]).isdisjoint(train["shop"][~held])


@pytest.mark.parametrize(("first_tested", "share"), [(200, None), (100, "50%")])
def test_test_data_that_is_not_later_gets_a_note(commands, first_tested, share):
    demand(30)[:200].to_csv("t.csv", index=False)
    demand(30)[first_tested:].to_csv("u.csv", index=False)
    settings = "neurons=0", "time=day", "test_data=u.csv"
    status, _, said = commands("run", "fit", "--data", "t.csv", "--out", "o", "--set", *settings)
    assert status == 0
    assert f"as {share} of test_data" in " ".join(said.split()) if share else "forecast" not in said


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["time=day", "test_after=2024-01-30"], "leaves no test rows: those with a target have "),
        (["time=day", "test_after=2023-01-01"], "no training rows"),
        (["time=day", "test_after=2030"], "'day' from 2024-01-01 to 2024-01-30"),
        (["time=day", "test_after=soon"], "make it a date"),
        (["time=price", "test_after=2024-01-09"], "make it a number"),
        (["time=none", "test_after=2024-01-09"], "Set time=day"),
        (["test_after=2024-01-09", "test_data=u.csv"], "Both test_data and test_after"),
        (["time=day", "test_after=2024-01-09", "test_rows=5"], "Both test_rows and test_after"),
        (["time=day", "test_after=2024-01-09", "test_data=u.csv"], "Both test_data and test_after"),
        (["time=day", "test_rows=300"], "fewer than 2 to train on"),
        (["time=day", "rows=10"], "is later than another"),
        (["time=sold"], "cannot be the time"),
    ],
)
def test_a_time_that_cannot_split_is_refused(commands, settings, cause):
    demand(30).to_csv("t.csv", index=False)
    demand(31).to_csv("u.csv", index=False)
    status, _, error = commands("run", "fit", "--data", "t.csv", "--out", "o", "--set", *settings)
    assert status == 2
    assert cause in " ".join(error.split())


def test_a_replay_refuses_rows_that_go_back_in_time(posed):
    frame = demand(30)
    frame.loc[5, "day"] = pd.NaT
    plan(Replay(), posed(frame, time="day"), None, None)
    frame.loc[25, "day"] = pd.Timestamp("2024-01-02")
    with pytest.raises(InputError, match="row 26 'day' goes back from 2024-01-03 to 2024-01-02"):
        plan(Replay(), posed(frame, time="day"), None, None)
