import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, Fit, InputError, Replay, StoredModel
from tests.steps import plain_fit


def noisy(rows, seed=0):
    """A synthetic table whose mean depends on a, and whose noise on b and on a category."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((rows, 2)), columns=["a", "b"])
    table["kind"] = rng.choice(["calm", "wild"], rows)
    deviation = (0.1 + table.b) * np.where(table.kind == "wild", 3, 1)
    return table.assign(y=10 * table.a**2 + deviation * rng.normal(size=rows))


@pytest.fixture
def fitted(run, tmp_path):
    def fitted(table, step, **data):
        table.to_parquet(tmp_path / "t.parquet")
        fitted.step = run(Data(tmp_path / "t.parquet", **{"target": "y"} | data), it=step)["it"]
        fitted.store = max(tmp_path.glob("result*.zarr"))
        return StoredModel(fitted.store)

    return fitted


def coverage(model, table, level=0.9):
    lower, upper = model.predict_interval(table, level)
    return np.mean((lower <= table.y) & (table.y <= upper))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "compressive", "rank": 30},
        pytest.param({"grids": 30}, marks=pytest.mark.slow),
    ],
)
@pytest.mark.no_cluster
def test_intervals_cover_their_share_and_follow_the_noise(fitted, settings):
    table, new = noisy(16_000), noisy(20_000, seed=1)
    model = fitted(table, plain_fit(neurons=60, test_rows=1000, **settings))
    for level in 0.5, 0.9, 0.99:
        assert coverage(model, new, level) == pytest.approx(level, abs=0.07 * (1 - level) ** 0.5)
    lower, upper = model.predict_interval(new)
    widths = (new.b * 0 + upper - lower).groupby([new.b > 0.5, new.kind]).mean().unstack()
    assert (widths["wild"] > 1.5 * widths["calm"]).all()
    assert (widths.loc[True] > 1.3 * widths.loc[False]).all()
    place = (model.predict(new) - lower) / (upper - lower)  # the noise is symmetric
    assert np.median(place) == pytest.approx(0.5, abs=0.03)
    checked = float(fitted.step["interval_coverage"])
    assert checked == pytest.approx(coverage(model, table[-1000:]), abs=0.002)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_interval(new)[0], lower)


def test_a_model_that_overfits_is_judged_on_rows_that_it_did_not_learn(fitted):
    step = plain_fit(neurons=450, activation="relu", penalty=1e-3, precision="float64", test_rows=9)
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(6000, 9))).add_prefix("x").rename(columns={"x8": "y"})
    model = fitted(table[:800], step)
    assert coverage(model, table[:790]) > 0.98
    assert coverage(model, table[800:]) == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
def test_new_groups_are_covered(fitted):
    """The inputs give a row's group away, and with it most of the noise."""
    rng = np.random.default_rng(0)
    group = np.arange(8 * 1500) // 8
    table = pd.DataFrame(rng.normal(size=(1500, 9))[group]).add_prefix("x")
    table = table.assign(group=group, y=table.pop("x8") + rng.normal(0, 0.05, len(group)))
    model = fitted(
        table[:4000], plain_fit(neurons=500, activation="relu", penalty=1), groups="group"
    )
    assert coverage(model, table[4000:]) > 0.8


def test_later_rows_are_covered_where_the_level_keeps_rising(fitted):
    table = noisy(4000).assign(t=np.arange(4000.0))
    table["y"] += table.t / 50
    step = plain_fit(neurons=30, test_after=3599)
    model = fitted(table.sample(frac=1, random_state=0), step, time="t")
    assert coverage(model, table[3600:]) > 0.8


def test_a_skewed_positive_target_gets_lopsided_intervals_that_follow_its_size(fitted):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(12_000, 2)), columns=["a", "b"])
    table["y"] = np.exp(0.6 * table.a + 0.3 * table.b + 0.6 * rng.normal(size=len(table)))
    model, new = fitted(table[:3000], plain_fit(neurons=20)), table[3000:]
    (lower, upper), predicted = model.predict_interval(new), model.predict(new)
    assert model.predict_interval(new, 0.999)[0].min() == 0
    assert np.mean(upper - predicted) > 1.4 * np.mean(predicted - lower)
    assert (np.mean(new.y < lower), np.mean(new.y > upper)) == pytest.approx((0.05, 0.05), abs=0.02)
    assert coverage(model, new[predicted > np.quantile(predicted, 0.8)]) > 0.85


def test_they_widen_for_what_the_model_has_not_seen(fitted):
    def sales(shops, low, high):
        rng = np.random.default_rng(shops.start)
        shop, a = rng.choice(shops, 1500), rng.uniform(low, high, 1500)
        y = 2 * a + 4 * np.sin(7 * shop) + rng.normal(0, 0.3, 1500)
        return pd.DataFrame({"a": a, "shop": [f"s{each}" for each in shop], "y": y})

    def width(table):
        return np.mean(np.diff(model.predict_interval(table), axis=0))

    known, new = range(20), range(20, 60)
    model = fitted(sales(known, 0, 10), plain_fit(neurons=30))
    assert width(sales(known, 0, 10)) < 1.5
    for table in sales(known, 11, 15), sales(known, -5, -1), sales(known, 0, 10).assign(a=np.nan):
        assert coverage(model, table) > 0.85
        assert width(table) < 25
    assert width(sales(known, 14, 15)) > 2 * width(sales(known, 11, 12))
    with pytest.warns(UserWarning, match="New to the model"):
        assert (coverage(model, sales(new, 0, 10)) > 0.85, width(sales(new, 0, 10)) < 12) == (1, 1)


@pytest.mark.parametrize("refit", [False, True])
def test_they_widen_with_the_distance_into_the_future(fitted, refit):
    table = noisy(1000).assign(day=pd.date_range("2020", periods=1000))
    model = fitted(table, plain_fit(neurons=10, refit=refit))
    last = table.day[999 if refit else 799]
    later = [table.assign(day=last + pd.Timedelta(weeks=weeks)) for weeks in (0, 52, 520)]
    now, soon, far = (np.diff(model.predict_interval(rows), axis=0).mean() for rows in later)
    assert 1.1 * now < soon < far / 1.5
    assert fitted.step["model/intervals/last_time"] == last.timestamp()


def test_a_time_that_is_no_input_is_not_needed(fitted):
    table = noisy(1000).assign(day=pd.date_range("2020", periods=1000))
    model = fitted(table, plain_fit(neurons=10, inputs=["a", "b", "kind"]))
    assert coverage(model, noisy(2000, seed=1)) > 0.85


@pytest.mark.slow
@pytest.mark.no_cluster
def test_a_shortfall_on_the_test_rows_is_told(fitted):
    table = noisy(2000)
    fitted(table, plain_fit(neurons=20, test_rows=500))
    assert not [note for note in fitted.step.attrs["notes"] if "intervals" in note]
    table.loc[1500:, "y"] += 4
    fitted(table, plain_fit(neurons=20, test_rows=500))
    assert [note for note in fitted.step.attrs["notes"] if "90% intervals hold only" in note]


@pytest.mark.parametrize("targets", [["y"], ["y", "z"]])
def test_the_command_writes_both_ends(fitted, commands, targets):
    table = noisy(1500)
    table["z"] = 1e6 * noisy(1500, seed=1).y
    model = fitted(table, plain_fit(neurons=20, inputs=["a", "b", "kind"]), target=targets)
    arguments = fitted.store, "--data", "t.parquet", "--out", "p.parquet", "--interval", "0.8"
    status, _, told = commands("predict", *arguments)
    assert (status, "90% intervals held" in told) == (0, True)
    rows = pd.read_parquet("p.parquet")
    names = [""] if targets == ["y"] else ["_y", "_z"]
    assert list(rows) == [end + name for name in names for end in ("prediction", "lower", "upper")]
    lower, upper = (rows.filter(like=end).to_numpy() for end in ("lower", "upper"))
    np.testing.assert_allclose(np.squeeze([lower, upper]), model.predict_interval(table, 0.8))
    truth = table[targets].to_numpy()
    np.testing.assert_allclose(((lower < truth) & (truth < upper)).mean(axis=0), 0.8, atol=0.03)
    assert model.predict_interval(table[:0])[0].shape == model.predict(table[:0]).shape


@pytest.mark.slow
@pytest.mark.no_cluster
def test_what_cannot_be_given_is_refused(fitted, commands):
    def refusal(level):
        arguments = "--data", "t.parquet", "--out", "p.csv", "--interval", level
        status, _, message = commands("predict", fitted.store, *arguments)
        assert (status, Path("p.csv").exists()) == (2, False)
        return message

    table = noisy(300)
    model = fitted(table, plain_fit(neurons=5, test_rows=100))
    assert all("Give a share" in refusal(level) for level in ("0", "1", "90", "nan"))
    assert "Give at most 0.99502." in refusal(0.999)
    assert np.isfinite(model.predict_interval(table, 0.99502)).all()
    fitted(table.assign(y=table.y > 3), plain_fit(neurons=5))
    assert "predicts classes" in refusal(0.9)
    model = fitted(table, Replay(neurons=5))
    assert "lacks the held-back errors" in refusal(0.9)
    with pytest.raises(InputError, match="lacks the held-back errors"):
        model.predict_interval(table)


@pytest.mark.slow
@pytest.mark.no_cluster
def test_on_diamonds_they_cover_cheap_and_dear_stones_alike_and_beat_one_width(fitted, real_data):
    table = pd.read_parquet(real_data / "tables/diamonds.parquet")
    table = table.rename(columns={"y": "width"}).pipe(
        lambda t: t.rename(columns={t.columns[-1]: "y"})
    )
    model, test = fitted(table, Fit(test_rows=10_788)), table[-10_788:]
    lower, upper = model.predict_interval(test)
    assert 0.88 <= coverage(model, test) <= 0.92
    predicted = model.predict(test)
    for _, fifth in test.groupby(pd.qcut(predicted, 5, labels=False)):
        assert 0.85 <= coverage(model, fifth) <= 0.95
    one_width = 2 * np.quantile(abs(test.y - predicted), 0.9)
    assert np.median(upper - lower) <= 0.75 * one_width
    assert np.mean(upper - lower) <= one_width


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "warned"), [(100, True), (400, False)])
@pytest.mark.no_cluster
def test_intervals_that_rest_on_few_rows_say_so(fitted, commands, tmp_path, rows, warned):
    fitted(noisy(rows), plain_fit(neurons=5))
    options = "--data", str(tmp_path / "t.parquet"), "--interval", "0.9", "--out", "p.csv"
    status, _, told = commands("predict", str(fitted.store), *options)
    assert (status, "rest on only" in told) == (0, warned)
