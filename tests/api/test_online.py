"""The online learners give a replay's numbers, in River's loops and through stores."""

import json

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics, preprocessing

import pipeline
from pipeline import Data, InputError, OnlineClassifier, OnlineRegressor, Replay, StoredModel
from pipeline.errors import JobError
from tests.manual import example

KINDS = {"classes": OnlineClassifier, "values": OnlineRegressor}


def stream(kind, rows=500):
    """It has dates, text and gaps, and of three classes the first in order comes last."""
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 4, rows).cumsum(), "h")
    a, b = rng.normal(size=(2, rows))
    table = pd.DataFrame({"when": when, "a": a, "b": b, "shop": rng.choice([*"pqr"], rows)})
    y = a + (table["shop"] == "p") + np.repeat(rng.normal(size=rows), 30)[:rows]
    labels = np.where((y > 1) & (np.arange(rows) > 350), "high", np.where(y > 0, "mid", "low"))
    return table.assign(b=table["b"].mask(b > 1.8), y=labels if kind == "classes" else y)


def rows_of(table):
    return list(zip(table.drop(columns="y").to_dict("records"), table["y"], strict=True))


def predicted(learner, table):
    answers = []
    for x, y in rows_of(table):
        answers.append(learner.predict_one(x))
        learner.learn_one(x, y)
    return answers


def answers_of(step):
    values, classes = step["prediction"].values, step["output"].values
    named = (lambda v: classes[int(v)]) if "confusion" in step else float
    return [None if np.isnan(value) else named(value) for value in values]


@pytest.fixture
def replay(run, tmp_path):
    def replay(table, time=None, **settings):
        table.to_parquet(file := tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet", index=False)
        step = Replay(neurons=8, predictions=True, **settings)
        return run(Data(file, time=time), replay=step)["replay"]

    return replay


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("settings", [{}, {"delay": 5}, {"delay": "6h", "time": "when"}])
def test_row_by_row_and_in_batches_it_gives_a_replays_answers(replay, kind, settings):
    table = stream(kind)
    stored = replay(table, **settings)
    singly, batched = (KINDS[kind](like=table, target="y", neurons=8, **settings) for _ in "ab")
    assert predicted(singly, table) == answers_of(stored)
    for rows in table[:123], table[123:123], table[123:]:
        batched.learn_many(rows, rows["y"])
    score = "log_loss" if kind == "classes" else "rmse"
    assert singly.metrics[score] == batched.metrics[score] == float(stored[score])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "metric", "name"),
    [("classes", metrics.Accuracy, "accuracy"), ("values", metrics.RMSE, "rmse")],
)
def test_rivers_progressive_validation_gives_a_replays_score(replay, kind, metric, name):
    table = stream(kind)[["when", "a", "y"]]
    score = evaluate.progressive_val_score(rows_of(table), KINDS[kind](neurons=8), metric())
    assert score.get() == pytest.approx(float(replay(table)[name]))


@pytest.mark.slow
def test_rivers_tools_clone_it_and_measure_its_memory(tmp_path):
    table = stream("values", 60)
    learner = OnlineRegressor(like=table, target="y", time="when", delay="2h", neurons=8)
    first = predicted(learner, table)
    assert predicted(learner.clone(), table) == first
    assert predicted(learner.clone({"neurons": 9}), table) != first
    twin = learner.clone(include_attributes=True)
    assert (twin.metrics["rmse"], twin is learner) == (learner.metrics["rmse"], False)
    learner.save(tmp_path / "saved.zarr")
    stored = OnlineRegressor.from_store(tmp_path / "saved.zarr")
    assert predicted(stored.clone({"like": table}), table) == first

    rows, sizes = rows_of(table[["a", "y"]]), []
    for neurons in 8, 64:
        model = (preprocessing.StandardScaler() | OnlineRegressor(neurons=neurons)).clone()[1]
        steps = evaluate.iter_progressive_val_score(rows, model, metrics.MAE(), measure_memory=True)
        sizes.append(list(steps)[-1]["Memory"])
    assert 0 < sizes[0] < sizes[1]


def test_it_ends_a_river_pipeline_and_takes_late_labels():
    rows = [({0: x["a"], 1: x["a"] ** 2}, y > 0) for x, y in rows_of(stream("values", 300))]
    model = preprocessing.StandardScaler() | OnlineClassifier(neurons=8, recent_labels=False)
    assert evaluate.progressive_val_score(rows, model, metrics.ROCAUC(), delay=5).get() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_replays_and_online_learners_go_on_from_each_others_stores(replay, tmp_path, kind):
    table, settings = stream(kind), {"delay": "6h", "time": "when"}
    replay(table[:200], **settings)
    whole = answers_of(replay(table, **settings))
    learner = KINDS[kind].from_store(tmp_path / "result0.zarr")
    assert predicted(learner, table[200:400]) == whole[200:400]
    learner.save(saved := tmp_path / "saved.zarr")
    assert StoredModel(saved).predict(table[400:401])[0] == whole[400]
    assert predicted(KINDS[kind].from_store(saved), table[400:420]) == whole[400:420]
    assert answers_of(replay(table, start_from=saved, **settings)) == whole[400:]


@pytest.mark.slow
def test_the_commands_take_a_saved_learner(commands):
    table, learner = stream("classes"), OnlineClassifier(neurons=8)
    learner.learn_many(table[:400], table["y"][:400])
    learner.save("saved.zarr")
    (new := table[400:]).to_csv("new.csv", index=False)
    status, out, err = commands("evaluate", "saved.zarr", "--data", "new.csv", "--json")
    assert status == 0, err
    hits = learner.predict_many(new) == new["y"]
    assert json.loads(out)["models"][0]["accuracy"] == pytest.approx(hits.mean())
    assert commands("report", "saved.zarr", "--out", "r.html")[0] == 0
    shares = StoredModel("saved.zarr").predict_proba(new)
    np.testing.assert_allclose(learner.predict_proba_many(new), shares, 1e-9)
    with pytest.raises(InputError, match="overwrite=True"):
        learner.save("saved.zarr")
    learner.save("saved.zarr", overwrite=True)
    with pytest.raises(InputError, match="Use OnlineClassifier"):
        OnlineRegressor.from_store("saved.zarr")


def test_categories_gaps_and_keys_that_turn_up_later_are_learned():
    rng, learner = np.random.default_rng(0), OnlineRegressor(neurons=8, recent_labels=False)
    learner.learn_one({"shop": "p", "a": 0.5, "b": None}, 0.0)
    for _ in range(500):
        shop, a, b = rng.choice([*"pq"]), rng.choice([None, 0.5, 0.7]), rng.normal()
        learner.learn_one({"shop": str(shop), "a": a, "b": b}, 4 * (shop == "q") + 2 * (not a) + b)
    assert learner.predict_one({"shop": "q", "b": 1.0}) == pytest.approx(7, abs=0.3)
    assert learner.predict_one({"shop": "new", "a": 0.5, "b": 0.0}) == pytest.approx(2, abs=0.5)


def test_before_any_label_there_is_no_answer():
    learner, table = OnlineClassifier(neurons=4), pd.DataFrame({"a": [1.0, 2.0]})
    for _ in range(2):
        assert (learner.predict_one({"a": 1}), learner.predict_proba_one({"a": 1})) == (None, {})
        assert learner.predict_many(table).tolist() == [None, None]
        learner.learn_one({"a": 1}, None)
    learner.learn_one({"a": 1}, np.True_)
    assert learner.predict_one({"a": 1}) is True
    assert learner.predict_proba_one({"a": 1}) == {True: pytest.approx(1)}


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ({"when": 9, "a": "high"}, "up", "Cannot read"),
        ({"when": 9, "a": 1}, 3, "not of the type"),
        ({"when": 9, "a": 1}, ["up"], "A label cannot be"),
        ({"when": 1, "a": 1}, "down", "In row 2 of the stream, 'when' goes back from 5 to 1"),
        ({"b": 1}, "up", "none of the learner's inputs"),
        ([9, 1], "up", "Give a dictionary"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(x, y, message):
    learner = OnlineClassifier(neurons=4, time="when", inputs=["a"])
    learner.learn_one({"when": 5, "a": 2.5}, "up")
    with pytest.raises(InputError, match=message):
        learner.learn_one(x, y)
    assert learner.predict_proba_one({"a": 1}) == {"up": pytest.approx(1)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"start_from": "x"}, "from_store"),
        ({"scaling": "range"}, "no range"),
        ({"delay": "1h"}, "Set time"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        OnlineRegressor(**settings)


def test_a_learner_that_diverged_answers_no_more(tmp_path):
    table, learner = stream("values"), OnlineRegressor(learner="poster", rate=50, neurons=8)
    for use in (
        lambda: learner.learn_one({"a": 1.0}, 0.0) or learner.learn_many(table, table["y"]),
        lambda: learner.predict_one({"a": 1.0}),
        lambda: learner.save(tmp_path / "s.zarr"),
    ):
        with pytest.raises(JobError, match="diverged at row"):
            use()


def test_the_manuals_example_runs(tmp_path):
    table = stream("classes", 100)
    accuracy = example("guides/streams.md", "learn")(rows_of(table), tmp_path / "s.zarr")
    assert pipeline.OnlineClassifier.from_store(tmp_path / "s.zarr").metrics["accuracy"] == accuracy
