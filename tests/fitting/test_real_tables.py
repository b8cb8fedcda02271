"""Gaps, groups, a test file and large values, against the same table prepared by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from pipeline import Data, InputError, OnlineClassifier, Replay, StoredModel
from pipeline.data.blocks import Blocks
from pipeline.data.cache import shards
from pipeline.data.problem import Problem
from pipeline.data.sources import catalog, source
from tests import loading, shop
from tests.steps import plain_fit

FIT = plain_fit(neurons=20, test_rows=100)


@pytest.fixture
def save(tmp_path):
    def save(frame, name="t"):
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
        return tmp_path / f"{name}.csv"

    return save


def test_a_gap_is_the_mean_of_the_training_rows_with_a_flag(run, save):
    frame = shop.orders()[["size", "units", "price"]]
    fit = run(save(frame), fit=plain_fit(neurons=0, test_rows=100, penalty=1e-3))["fit"]
    size = frame["size"][:300]
    low, high = (fit[f"model/dense/input_{end}"].to_series() for end in ("min", "max"))
    for name, column in frame[["size", "units"]][:300].items():
        assert 0 <= column.min() - low[name] < column.std() / 30
        assert 0 <= high[name] - column.max() < column.std() / 30
    filled = frame["size"].fillna(size.mean()).clip(low["size"], high["size"])
    units = frame["units"].clip(low["units"], high["units"])
    x, y = np.c_[filled, frame["size"].isna(), units, np.ones(400)], frame["price"].to_numpy()
    errors = x[300:] @ np.linalg.lstsq(x[:300], y[:300])[0] - y[300:]
    assert float(fit["rmse"]) == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert float(fit["model/dense/input_scale"][0]) == pytest.approx(size.std(ddof=0))
    assert float(fit["mean_rmse"]) == pytest.approx(
        np.sqrt(np.mean((y[300:] - y[:300].mean()) ** 2))
    )


@pytest.mark.slow
def test_rows_without_a_target_count_as_deleted(run, save, monkeypatch):
    monkeypatch.setattr(shards, "_CHUNK_ROWS", 256)
    frame, step = shop.orders(1500), plain_fit(neurons=20, test_rows=200)
    frame.loc[[*range(0, 1500, 7), *range(250, 520)], "price"] = np.nan
    with_gaps = run(save(frame), fit=step)["fit"]
    without = run(save(frame.dropna(subset="price"), "other"), fit=step)["fit"]
    assert with_gaps["rmse"] == without["rmse"]
    assert with_gaps["unusable_rows"] == frame["price"].isna().sum()
    assert f"no target: {frame['price'].isna().sum()}." in with_gaps.attrs["notes"][0]


def test_effects_tell_a_useful_column_from_a_useless_one(run, save):
    frame = shop.orders()
    frame.insert(0, "luck", np.random.default_rng(1).random(400))
    effect = run(save(frame), fit=FIT)["fit/effect"].to_series()
    assert effect["size"] > 5 * effect["luck"] > 0 == effect["shop"]


@pytest.mark.slow
def test_a_test_file_counts_as_the_last_rows(run, save):
    frame = shop.graded()
    apart = Data(save(frame[:300], "a"), test_data=save(frame[300:].iloc[:, ::-1], "b"))
    joint = run(save(frame), fit=FIT)["fit"]
    assert run(apart, fit=plain_fit(neurons=20))["fit/auc"] == joint["auc"]
    with pytest.raises(InputError, match="Both test_data and test_rows"):
        run(apart, fit=FIT)


@pytest.mark.parametrize(("groups", "kind"), [(10, str), (10, int), (1500, str), (1500, int)])
def test_no_group_is_on_both_sides(save, tmp_path, groups, kind):
    numbers = np.arange(2500) % groups
    names = numbers if kind is int else [f"g{number}" for number in numbers]
    frame = pd.DataFrame({"who": names, "x": numbers, "y": np.arange(2500) / 2})
    data, sides = Data(save(frame), groups="who"), []
    problem = Problem.posed(loading.loaded(data, source.Places(tmp_path)).table, data)
    for seed in (0, 1):
        blocks = Blocks.of(plain_fit(test_fraction=0.3, seed=seed), problem, None)
        train, test = (blocks.read(range(2500), test=t) for t in (False, True))
        assert sorted([*train.y[:, 0], *test.y[:, 0]]) == list(frame["y"])
        assert not set(train.x[:, 0]) & set(test.x[:, 0])
        tested = len(set(test.x[:, 0]))  # each group draws its own lot, so the count is binomial
        assert 0 < tested < groups
        assert abs(tested - 0.3 * groups) <= 3 * (0.21 * groups) ** 0.5
        sides.append(set(test.x[:, 0]))
    assert sides[0] != sides[1]


@pytest.mark.parametrize("step", [FIT, Replay(neurons=20)])
def test_a_large_offset_costs_no_digits(run, save, step):
    frame = shop.orders()[["units", "size", "price"]]
    moved = frame.assign(units=frame["units"] + 1_700_000_000_000)
    near, far = (float(run(save(f), step=step)["step/rmse"]) for f in (frame, moved))
    assert far == pytest.approx(near, rel=1e-4)


def test_average_precision_is_scikit_learns(run, save, tmp_path):
    frame = shop.graded()
    frame.loc[::9, "grade"] = "cheap"
    fit = run(save(frame), fit=plain_fit(neurons=20, test_rows=100, probabilities=True))["fit"]
    shares = StoredModel(tmp_path / "result0.zarr").predict_proba(frame[300:])[:, 1]
    expected = average_precision_score(frame["grade"][300:] == "dear", shares)
    assert float(fit["average_precision"]) == pytest.approx(expected, abs=1e-3)
    assert fit["majority_accuracy"] == (frame["grade"][300:] == "cheap").mean()


@pytest.mark.slow
def test_a_replay_of_a_mixed_table_goes_on_as_one_long_run(run, save, tmp_path):
    frame = shop.graded(900)
    whole = run(save(frame), replay=Replay(neurons=20))["replay"]
    run(save(frame[:600], "a"), replay=Replay(neurons=20))
    later = save(frame[600:].rename(columns=str.upper).replace({"dear": "DEAR"}), "b")
    again = run(later, replay=Replay(neurons=20, start_from=str(tmp_path / "result1.zarr")))
    assert again["replay/accuracy"] == whole["accuracy"] > 0.75
    assert again["replay/output"].values.tolist() == ["cheap", "dear"]
    stores = [tmp_path / f"result{n}.zarr" for n in (0, 2)]
    np.testing.assert_array_equal(*(StoredModel(each).predict_proba(frame) for each in stores))
    row = frame.iloc[5].drop("grade").to_dict()
    first, second = (OnlineClassifier.from_store(each).predict_proba_one(row) for each in stores)
    assert first == second
    more = save(shop.graded(1000)[900:], "c")
    thirds = (run(more, replay=Replay(neurons=20, start_from=str(each))) for each in stores)
    assert len({float(third["replay/accuracy"]) for third in thirds}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "entry",
    [e for e in catalog.entries().values() if 0 < e.rows < 10**6 and e.file],
    ids=lambda e: e.name,
)
def test_real_files_are_read_by_their_paths(entry, real_data, tmp_path):
    data = Data(real_data / entry.file, target=0 if entry.name == "susy-sample" else None)
    table = loading.loaded(data, source.Places(tmp_path)).table
    found = Problem.posed(table, data)
    assert (found.rows, len(found.inputs()), found.task) == (entry.rows, entry.inputs, entry.task)
