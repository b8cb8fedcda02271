"""Text through every command that takes a model."""

import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from pipeline import (
    Data,
    ELMRegressor,
    Fit,
    OnlineRegressor,
    RandomFeatures,
    Replay,
    StoredModel,
    Workflow,
    export,
    run_workflow,
)
from pipeline.data import column
from pipeline.terms.text.learner import TextLearner
from tests.manual import example
from tests.reviews import CHINESE, reviews, vocabulary

pytestmark = pytest.mark.slow
GOOD, BAD = vocabulary()[:2]
ODD = [
    "",
    None,
    "NA",
    "...",
    f"{GOOD.upper()},{BAD}!",
    f"很好😀 {GOOD}\u0301 ﷺ한",
    "a",
    f"{BAD} " * 900,
]


@pytest.fixture(scope="module")
def store(client, tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("text"), reviews()[0]
    frame.loc[::50, "review"] = None
    frame.loc[1::20, "review"] += " 很好😀 한"
    frame["shop"] = np.resize(["north", "south", "east"], len(frame))
    frame.to_csv(folder / "t.csv", index=False)
    workflow = Workflow(Data(folder / "t.csv", target="rating"), {"fit": Fit()})
    run_workflow(workflow, client, folder / "m.zarr", cache_dir=folder / "cache", offline=True)
    return folder / "m.zarr"


def new_rows(rows=300, **more):
    return reviews(rows, seed=1, **more)[0].assign(shop=np.resize(["north", "south", "east"], rows))


def test_predict_explains_by_the_rows_own_words(store, commands):
    (new := new_rows()).to_parquet("new.parquet")
    status, out, _ = commands(
        "predict", store, "--data", "new.parquet", "--out", "p.csv", "--explain", "--json"
    )
    assert (status, json.loads(out)["drift"]["review"]["flagged"]) == (0, False)
    found, model = pd.read_csv("p.csv"), StoredModel(store)
    np.testing.assert_allclose(
        found.filter(like="contribution_").sum(axis=1), found.prediction, atol=1e-9
    )
    np.testing.assert_allclose(found.prediction, model.predict(new), atol=1e-9)
    np.testing.assert_allclose(model.predict(new[7:8]), found.prediction[7], atol=1e-6)
    assert model.explain(new).words_review.tolist() == found.words_review.tolist()
    for text, named in zip(new.review, found.words_review, strict=True):
        sums = {word: float(own) for word, own in map(str.split, named.split(", "))}
        assert set(sums) <= set(text.split())
        assert GOOD not in text or sums[GOOD] > 1
        assert BAD not in text or sums[BAD] < -1


def test_evaluate_scores_text_and_sees_it_drift(store):
    model, new = StoredModel(store), new_rows(600)
    assert model.evaluate(new)["r2"] > 0.7
    other = model.evaluate(new_rows(600, letters=CHINESE))["drift"]["review"]
    longer = model.evaluate(new.assign(review=(new.review + " ") * 3))["drift"]["review"]
    assert other["flagged"]
    assert "lengths in words" in longer["reason"]


@pytest.mark.filterwarnings("ignore:New to the model")
def test_onnx_gives_the_same_answers(store, tmp_path):
    out = tmp_path / "m.onnx"
    assert export.main([str(store), "--out", str(out)]) == 0
    onnx.checker.check_model(out, full_check=True)
    session, new = onnxruntime.InferenceSession(out), new_rows()
    new.loc[: len(ODD) - 1, "review"], new.loc[::7, "shop"] = ODD, "west"
    for rows in new, new[:1], new[:0]:
        found = example("guides/export.md", "answers")(session, rows)["prediction"]
        np.testing.assert_allclose(found, StoredModel(store).predict(rows), atol=1e-4)


def test_an_estimator_learns_text_and_its_pickle_has_no_rare_word():
    (frame, _), new = reviews(), reviews(300, seed=1)[0]
    frame.loc[:2, "review"] = "zyxwvut"
    x = frame.drop(columns="rating")
    saved = pickle.dumps(ELMRegressor(effort="quick").fit(x, frame.rating))
    assert pickle.loads(saved).score(new[x.columns], new.rating) > 0.6
    assert not any(text.encode() in saved for text in frame.review)


def test_a_replay_learns_text_and_goes_on(run, commands, tmp_path):
    frame, _ = reviews(3000)
    frame = frame.assign(rating=frame.eval("rating - price - 3 * price * size"))[
        ["review", "rating"]
    ]
    frame[:2000].to_csv("a.csv", index=False), frame[2000:2500].to_csv("b.csv", index=False)
    run("a.csv", replay=Replay(neurons=10))
    run("b.csv", replay=Replay(neurons=10, start_from=tmp_path / "result0.zarr"))
    new, store = frame[2700:], tmp_path / "result1.zarr"
    online = OnlineRegressor.from_store(store)
    for row in frame[2500:2510].to_dict("records"):
        online.learn_one({"review": row["review"]}, row["rating"])
    singly = [online.predict_one({"review": text}) for text in new.review[:50]]
    assert np.corrcoef(singly, new.rating[:50])[0, 1] > 0.7
    assert np.corrcoef(StoredModel(store).predict(new), new.rating)[0, 1] > 0.8
    assert export.main([str(store), "--out", "m.onnx", "--last-layer"]) == 2


def test_the_words_of_test_data_are_read(run, tmp_path):
    for seed in range(2):
        reviews(800, seed)[0].to_parquet(tmp_path / f"{seed}.parquet")
    data = Data(tmp_path / "0.parquet", test_data=tmp_path / "1.parquet")
    assert run(data, fit=Fit(effort="quick"))["fit/r2"] > 0.6


def test_an_online_learner_takes_its_first_sentence_for_text_and_keeps_none():
    frame, model = reviews(60)[0], OnlineRegressor(neurons=4)
    for row in frame.to_dict("records"):
        model.learn_one({"review": row["review"]}, row["rating"])
    assert model.predict_one({"review": GOOD}) != model.predict_one({"review": BAD})
    tiny = ELMRegressor().fit(frame[:15].drop(columns="rating"), frame.rating[:15])
    for each in model, OnlineRegressor(like=frame, target="rating"), tiny:
        saved = pickle.dumps(each)
        assert not any(text.encode() in saved for text in frame.review)


def test_random_features_follow_the_words():
    features = RandomFeatures(neurons=8).fit(reviews(100)[0][["review"]])
    good, bad, again = np.asarray(features.transform(pd.DataFrame({"review": [GOOD, BAD, GOOD]})))
    np.testing.assert_allclose(good, again)
    assert not np.allclose(good, bad)


def test_drift_reads_the_words_of_text_that_only_grids_use(tmp_path, monkeypatch):
    frame, phrase = reviews(1200)[0], np.resize([0, 1, 2, 2, 2, 2], 1200)
    frame["review"] = np.choose(phrase, ["all was fine", "never again", frame.review.to_numpy()])
    frame["rating"] = frame.price * np.array([1, -1, 0])[phrase]
    monkeypatch.setattr(TextLearner, "start", lambda fit: None)
    model = ELMRegressor(effort="quick").fit(frame.drop(columns="rating"), frame.rating)
    monkeypatch.setattr(column, "MAX_CATEGORIES", 500)
    assert not model.save(tmp_path / "m.zarr").evaluate(frame)["drift"]["review"]["flagged"]
