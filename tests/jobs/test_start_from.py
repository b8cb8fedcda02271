"""A fit goes on from a stored one, night after night. All tables are synthetic."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xarray as xr

from pipeline import (
    Data,
    ELMRegressor,
    Fit,
    InputError,
    Replay,
    StoredModel,
    Sweep,
    Workflow,
    report,
)
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.data.text import hashing
from pipeline.exporting import document
from pipeline.jobs.attempt import Attempt
from pipeline.store import models
from pipeline.terms.grids.sizes import GridSizes
from pipeline.terms.text import continuing
from tests.manual import example
from tests.reviews import reviews

pytestmark = pytest.mark.filterwarnings("ignore:New to the model")
SMALL = {"neurons": 20, "weights": "gaussian", "grids": 40}


def signal(rows):
    steps = np.sin(7 * np.floor(6 * rows.a) + 3 * np.floor(6 * rows.b))
    return steps + rows.a + (rows.town == "north")


def table(rows, seed):
    rng = np.random.default_rng(seed)
    found = pd.DataFrame({"a": rng.random(rows), "b": rng.random(rows)})
    found["town"] = rng.choice(["north", "south", "east"], rows)
    return found.assign(y=signal(found) + 0.3 * rng.normal(size=rows))


def days(first, count, shops=8):
    """Sales that rise steadily, with a weekly cycle and a level for each shop."""
    day, shop = (each.ravel() for each in np.mgrid[first : first + count, :shops])
    noise = np.random.default_rng(first).normal(0, 0.5, len(day))
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D")
    y = 0.05 * day + 3 * (day % 7 == 5) + shop - 20 + noise
    return pd.DataFrame({"when": when, "shop": [f"s{'abcdefghij'[n]}" for n in shop], "y": y})


FIRST, NIGHT, NEW = table(600, 0), table(300, 1), table(1000, 2)


def rmse(left, right):
    return float(np.sqrt(np.mean((left - right) ** 2)))


class Nights:
    """This runs fits in one folder, each into a new store unless it is given one."""

    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def __call__(self, rows, start=None, out=None, overwrite=False, on=None, data=None, **step):
        file, places = self.folder / f"{next(self.numbers)}.parquet", Places(self.folder / "cache")
        rows.to_parquet(file, index=False)
        data = Data(file, **({} if start else {"target": "y"}) | (data or {}))
        out, workflow = (
            out or file.with_suffix(".zarr"),
            Workflow(data, {"fit": Fit(start_from=start, **step)}),
        )
        with Workers(on, places.cache) as workers:
            self.figures = Attempt(workflow, places, workers, out, overwrite).run()["steps"]["fit"]
        return out


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return Nights(tmp_path_factory.mktemp("nights"))


@pytest.fixture(scope="module")
def first(fit):
    return fit(FIRST, **SMALL)


@pytest.fixture(scope="module")
def second(fit, first):
    return fit(NIGHT, first)


def step_of(store):
    return xr.open_dataset(store, group="fit", engine="zarr", consolidated=False)


def test_a_night_is_scored_before_it_is_learned_and_lowers_the_error(fit, first, second):
    step, before, after = step_of(second), StoredModel(first), StoredModel(second)
    assert float(step["rmse"]) == pytest.approx(rmse(before.predict(NIGHT), NIGHT.y), rel=1e-6)
    assert [int(step[f"{n}_rows"]) for n in ("earlier", "test", "learned")] == [600, 300, 900]
    third = StoredModel(fit(table(900, 5), second))
    errors = [rmse(each.predict(NEW), signal(NEW)) for each in (before, after, third)]
    assert errors[0] > errors[1] > errors[2] < 0.95 * errors[0]
    assert NEW.y.between(*after.predict_interval(NEW)).mean() == pytest.approx(0.9, abs=0.06)
    assert not any(column["flagged"] for column in after.evaluate(NEW)["drift"].values())


def test_a_grown_file_in_another_order_of_columns_gives_the_same_model(fit, first, second):
    grown = pd.concat([FIRST, NIGHT]).assign(note="x")[["y", "note", "town", "b", "a"]]
    store = fit(grown, first, **SMALL)
    assert "The first 600 rows were learned before" in step_of(store).attrs["notes"][0]
    np.testing.assert_array_equal(StoredModel(store).predict(NEW), StoredModel(second).predict(NEW))


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (NIGHT[["y", "a", "b", "town"]], {}, "has already learned these 300 rows"),
        (FIRST[:100], {}, "has already learned these 100 rows"),
        (pd.concat([NEW, NIGHT]), {}, "has learned, from row 1,001 on, after others"),
        (pd.concat([NIGHT[:-1], NEW]), {}, "from row 1 on, but not the last ones"),
        (NEW.drop(columns="b"), {}, "lacks the column 'b'"),
        (NEW.assign(y=np.nan), {}, "No new row has a sound target"),
        (
            NEW,
            {"neurons": 30},
            "fitted with neurons=20, and its model cannot go on with neurons=30",
        ),
        (NEW, {"loss": "huber"}, "fitted with loss=auto"),
        (NEW, {"data": {"weight": "a"}}, "fitted without weight"),
        (NEW, {"data": {"target": "a"}}, "fitted with target=y"),
        (NEW, {"folds": 3}, "Keep one of them"),
    ],
)
def test_rows_and_settings_that_do_not_suit_are_refused(fit, second, rows, settings, message):
    with pytest.raises(InputError, match=message):
        fit(rows, second, **settings)


def test_it_is_no_step_among_others_nor_of_a_sweep():
    with pytest.raises(InputError, match="a workflow of its own"):
        Workflow(Data(), {"fit": Fit(start_from="a"), "replay": Replay()})
    with pytest.raises(InputError, match="nor start_from"):
        Sweep(Fit(start_from="a"), {"seed": [0, 1]})


@pytest.mark.slow
def test_one_store_can_go_on_in_place_and_a_changed_start_is_noticed(fit, first, second, tmp_path):
    store = Path(shutil.copytree(first, tmp_path / "model.zarr"))
    beside = fit(NEW, store)
    with pytest.raises(InputError, match="add --overwrite"):
        fit(NIGHT, store, store)
    fit(NIGHT, store, store, overwrite=True)
    fit(NIGHT, store, store)  # it is finished
    with pytest.raises(InputError, match="already learned"):
        fit(NIGHT, store, store, overwrite=True)
    np.testing.assert_array_equal(StoredModel(store).predict(NEW), StoredModel(second).predict(NEW))
    with pytest.raises(InputError, match="the stored fit was"):
        fit(NEW, store, beside)


@pytest.mark.slow
def test_a_named_split_tests_the_model_that_has_learned_the_other_rows(fit, first, second):
    store = fit(pd.concat([NIGHT, NEW]), first, test_rows=len(NEW))
    assert fit.figures["rmse"] == pytest.approx(rmse(StoredModel(second).predict(NEW), NEW.y), 1e-3)
    fit(NEW, store)  # which it has not learned
    assert fit.figures["learned_rows"] == 1900


@pytest.mark.slow
def test_a_cluster_and_several_shards_give_the_same_model(fit, first, client, monkeypatch):
    rows = table(9000, 3)
    alone = StoredModel(fit(rows, first)).predict(NEW)
    monkeypatch.setattr(GridSizes, "shards", 3)
    np.testing.assert_allclose(
        StoredModel(fit(rows, first, on=client)).predict(NEW), alone, 0, 1e-4
    )


@pytest.mark.slow
def test_a_new_category_is_learned_explained_and_exported(fit, first, tmp_path):
    night, new = (
        rows.assign(town=rows.town.mask(rows.index % 4 == 0, "harbour")) for rows in (NIGHT, NEW)
    )
    night.loc[1, "town"] = new.loc[1, "town"] = "hamlet"
    store = fit(night.assign(y=signal(night) + 5 * (night.town == "harbour")), first)
    model, record = StoredModel(store), models.read(store, None)[1]
    errors = model.predict(new) - signal(new) - 5 * (new.town == "harbour")
    assert abs(errors.groupby(new.town).mean().drop("hamlet")).max() < 0.2
    assert record.model["later_categories"]["levels"].values.tolist() == ["harbour"]
    assert "hamlet" not in str(step_of(store).attrs)
    np.testing.assert_allclose(model.explain(new).sum(axis=1), model.predict(new), atol=1e-8)
    session = onnxruntime.InferenceSession(document.exported(record).SerializeToString())
    answers = example("guides/export.md", "answers")(session, new)
    np.testing.assert_allclose(answers["prediction"], model.predict(new), atol=1e-4)
    assert report.main([str(store), "--out", str(tmp_path / "report.html")]) == 0
    assert "scored on 300 new ones" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_night_of_three_rows_sets_a_sentinel_aside(fit, first):
    store = fit(NIGHT[:3].assign(y=[*NIGHT.y[:2], -9999]), first)
    assert (fit.figures["learned_rows"], fit.figures["unusable_rows"]) == (602, 1)
    assert rmse(StoredModel(store).predict(NEW), StoredModel(first).predict(NEW)) < 0.1


@pytest.mark.slow
def test_a_class_may_be_absent_but_not_new_and_the_threshold_stays(fit):
    def labelled(rows):
        return rows.assign(y=np.where(rows.y > 0.8, "high", "low"))

    start = fit(
        labelled(table(2000, 0)), data={"positive": "high"}, threshold="recall>=0.9", **SMALL
    )
    threshold, night = fit.figures["decision_threshold"], labelled(NIGHT).query("y == 'low'")
    store = fit(night, start)
    assert fit.figures["decision_threshold"] == pytest.approx(threshold)
    before, after = (StoredModel(each).predict_proba(NEW)[:, 0] for each in (start, store))
    assert 0 < before.mean() - after.mean() < len(night) / 2000
    with pytest.raises(InputError, match="the new class 'none'"):
        fit(labelled(NEW).replace("low", "none"), store)


@pytest.mark.slow
def test_counts_keep_their_exposure_their_weights_and_their_order(fit):
    def counts(rows, factor=1):
        rng = np.random.default_rng(len(rows))
        years = rng.uniform(0.5, 2, len(rows))
        y = rng.poisson(factor * years * np.exp(1 + rows.a * np.sin(9 * rows.b) ** 2))
        return rows.assign(years=years, w=1.0, y=y)

    data, new = {"exposure": "years", "weight": "w"}, counts(NEW)
    start = fit(counts(FIRST), data=data, monotone={"a": 1}, grids=30)
    night = counts(NIGHT, 2).assign(w=2.0, a=1 - NIGHT.a)  # which falls with a
    before, after = StoredModel(start), StoredModel(fit(night, start))
    assert after.predict(new).sum() / before.predict(new).sum() == pytest.approx(1.5, abs=0.12)
    np.testing.assert_allclose(
        after.predict(new.assign(years=2 * new.years)), 2 * after.predict(new)
    )
    rises = np.diff([after.predict(new.assign(a=a)) for a in np.linspace(0, 1, 40)], axis=0)
    assert rises.min() >= 0 < rises.max()


@pytest.mark.slow
def test_the_level_follows_a_jump_day_by_day_and_keeps_its_slope(fit):
    store, later = fit(days(0, 200), effort="quick"), days(263, 14)
    store = fit(days(200, 60), store)
    assert rmse(StoredModel(store).predict(later), later.y) < 0.7
    for day in range(260, 263):  # all rows of such a night have one time
        store = fit((rows := days(day, 1)).assign(y=rows.y + 4), store)
    assert 2.5 < np.mean(StoredModel(store).predict(later) - later.y) < 5


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Rows predicted without lags")
def test_the_history_of_lags_moves_on(fit):
    start = fit(days(0, 100), data={"series": "shop"}, lags=["1d", "7d"], effort="quick")
    night, tomorrow = days(100, 10), days(110, 1)
    model = StoredModel(fit(night, start))
    assert fit.figures["rmse"] == pytest.approx(rmse(StoredModel(start).predict(night), night.y))
    with_history = model.predict(pd.concat([night, tomorrow]))[-len(tomorrow) :]
    np.testing.assert_allclose(model.predict(tomorrow), with_history, atol=1e-5)


@pytest.mark.slow
def test_a_new_id_with_several_rows_leaves_the_fallback(fit):
    def visits(ids):
        rows = table(len(ids), len(ids)).assign(patient_id=[f"p{n}" for n in ids])
        return rows.assign(y=rows.a + 3 * np.sin(ids * 12.9) + 0.1 * (rows.y - signal(rows)))

    start, ids = fit(visits(np.arange(1200) % 150), **SMALL), 150 + np.arange(40)
    store = fit(visits(np.r_[ids.repeat(6), 999]), start)
    known = models.read(store, None)[1].model[""]["known_ids"].values.tolist()
    assert (len(known), "p999" in known) == (190, False)
    assert rmse(StoredModel(store).predict(visits(ids)), visits(ids).y) < 0.6


@pytest.mark.slow
@pytest.mark.parametrize("version", [1, 2])
def test_a_store_of_an_earlier_format_goes_on(fit, version, tmp_path):
    old = tmp_path / "old.zarr"
    shutil.unpack_archive(Path(__file__).parents[1] / f"stored/version-{version}.zip", old)
    before = StoredModel(old, "fit")
    rng, names = np.random.default_rng(0), [*before.inputs, *models.read(old, "fit")[1].targets]
    rows = pd.DataFrame(rng.uniform(0, 10, (3000, 4)), columns=names)
    rows[names[3]] = y = (rows[names[0]] + rows[names[1]] <= 12).astype(
        int
    )  # the concept has moved
    y = y if np.mean(before.predict(rows) == y) > 0.5 else 1 - y
    after = StoredModel(fit(rows.assign(**{names[3]: y}), old))
    assert np.mean(after.predict(rows) == y) > np.mean(before.predict(rows) == y) + 0.1


@pytest.mark.slow
def test_partial_fit_and_an_estimators_store_go_on_as_the_command_does(fit, second, tmp_path):
    x, expected = ["a", "b", "town"], StoredModel(second).predict(NEW)
    model = ELMRegressor(**SMALL).fit(FIRST[x], FIRST.y)
    model.save(saved := tmp_path / "saved.zarr")
    np.testing.assert_allclose(StoredModel(fit(NIGHT, saved)).predict(NEW), expected, atol=1e-4)
    np.testing.assert_allclose(
        model.partial_fit(NIGHT[x], NIGHT.y).predict(NEW[x]), expected, atol=1e-4
    )


@pytest.mark.slow
def test_the_words_of_new_rows_are_learned(fit):
    rows = reviews(900)[0].rename(columns={"rating": "y"})
    start, night, new = fit(rows[:500], effort="quick"), rows[500:700], rows[700:]
    model, before = StoredModel(fit(night, start)), StoredModel(start)
    assert fit.figures["rmse"] == pytest.approx(rmse(before.predict(night), night.y), rel=1e-5)
    assert rmse(model.predict(new), new.y) < 1.02 * rmse(before.predict(new), new.y)
    assert not model.evaluate(new)["drift"]["review"]["flagged"]
    praised = night.assign(review=night.review + " superb", y=night.y + 3)
    model = StoredModel(fit(pd.concat([night, praised]), start))
    gains = model.predict(new.assign(review=new.review + " superb")) - model.predict(new)
    assert 1.5 < gains.mean() < 3.5


def test_words_too_many_for_one_task_are_learned_as_they_are_from_memory(fit, monkeypatch):
    def text_term(store):
        return xr.open_dataset(store, group="fit/model/text", engine="zarr", consolidated=False)

    rows = reviews(500)[0].rename(columns={"rating": "y"})
    start, night = fit(rows[:300], effort="quick"), rows[300:]
    night = night.assign(review=night.review + np.resize(["", " superb"], 200))
    night = night.assign(y=night.y + np.resize([0, 3], 200))
    held = text_term(fit(night, start))
    monkeypatch.setattr(continuing, "HELD_BYTES", 1000)
    monkeypatch.setattr(hashing, "_BATCH_BYTES", 3000)
    monkeypatch.delattr(continuing, "_learned_here")
    found = text_term(fit(night, start))
    assert found["buckets"].size > text_term(start)["buckets"].size
    xr.testing.assert_allclose(found, held, atol=1e-4)
