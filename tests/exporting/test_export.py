import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from pipeline import Data, Fit, Reading, Replay, StoredModel, Sweep, export
from pipeline.data.parsing import frames
from pipeline.exporting import document
from pipeline.model.predictor import Predictor
from pipeline.store import models
from pipeline.terms.dense import onnx_form
from tests import shop
from tests.manual import example
from tests.steps import plain_fit
from tests.terms.grids import tables

pytestmark = pytest.mark.filterwarnings("ignore:New to the model")


@pytest.fixture
def stored(run, tmp_path):
    def stored(table, step, **data):
        table.to_parquet(tmp_path / "t.parquet")
        stored.step = run(Data(tmp_path / "t.parquet", **data), on=None, it=step)["it"]
        return max(tmp_path.glob("result*.zarr"))

    return stored


def exported(store, *options):
    out = store.with_suffix(".onnx")
    assert export.main([str(store), "--out", str(out), *options]) == 0
    onnx.checker.check_model(out, full_check=True)
    return onnxruntime.InferenceSession(out)


def answers(session, table):
    return example("guides/export.md", "answers")(session, table)


def assert_alike(session, model, table):
    found, expected = answers(session, table), model.predict(table)
    assert [each.name for each in session.get_inputs()] == model.inputs
    assert found["prediction"].shape == expected.shape
    if model.classes is None:
        assert (abs(found["prediction"] - expected) <= 1e-5 * expected.std(axis=0)).all()
    else:
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(table), atol=1e-5)
        assert found["prediction"].tolist() == expected.tolist()


def with_surprises(table):
    """Give each column gaps, and unseen values on both sides of the known ones."""
    rng, table = np.random.default_rng(0), table.copy()
    for name, column in table.items():
        lots = rng.integers(12, size=len(table))
        if pd.api.types.is_datetime64_any_dtype(column):
            column = column + pd.to_timedelta(
                np.select([lots == 1, lots == 2], [900, -30_000]), "D"
            )
        elif pd.api.types.is_bool_dtype(column):
            column = column.astype(float)
        elif pd.api.types.is_numeric_dtype(column):
            column = column * np.select([lots == 1, lots == 2], [-3, 1e9], 1)
        else:
            column = column.astype(str).mask(lots == 1, "unheard of").mask(lots == 2, "n/a")
            column = column.mask(lots == 3, column.str.upper())
        table[name] = column.mask(lots == 0)
    return table


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_default_fit_with_categories_dates_gaps_and_unseen_values(stored, classes):
    def table(rows, seed):
        rows = tables.mixed(rows, seed, classes)
        rows["street"] = [f"s{n}" for n in np.random.default_rng(seed).integers(50, size=len(rows))]
        return rows

    store = stored(table(1200, 0), Fit(), target="y")
    assert stored.step["kept_grids"] > 0
    new = with_surprises(table(150, 1).drop(columns="y"))
    assert_alike(exported(store), StoredModel(store), new)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [0, 3])
def test_a_blend_of_both_terms_with_very_many_categories(stored, classes):
    rng = np.random.default_rng(0)
    table = tables.mixed(6000).assign(user=(user := rng.integers(900, size=6000)).astype(str))
    table["user"] = "u" + table["user"]
    table["y"] += 12 * (table["b"] + table["c"] - table["d"]) + user % 2
    table["y"] = pd.qcut(table["y"], classes, labels=False) if classes else table["y"]
    store = stored(table, plain_fit(neurons=20, grids=60), target="y")
    assert stored.step["dense_share"] > 0
    assert stored.step["model/grids/source_bins"].max() > 256
    assert_alike(exported(store), StoredModel(store), with_surprises(table[:300].drop(columns="y")))


@pytest.mark.slow
@pytest.mark.parametrize(
    "layer",
    [
        {"activation": "sigmoid", "scaling": "robust"},
        {"activation": "rbf"},
        {"activation": "tanh", "linear": False},
        {"activation": "cos"},
        {"neurons": 0},
    ],
)
def test_each_kind_of_layer(stored, layer):
    store = stored(shop.orders(), plain_fit(**{"neurons": 20} | layer))
    session, model, new = exported(store), StoredModel(store), with_surprises(shop.orders(seed=1))
    assert_alike(session, model, new)
    for rows in 0, 1:
        found = answers(session, new[:rows])["prediction"]
        np.testing.assert_allclose(found, model.predict(new)[:rows])


@pytest.mark.slow
def test_several_unseen_categories_in_a_row_and_several_targets(stored):
    rng = np.random.default_rng(0)
    codes = (rng.random((900, 4)) ** 2 * [3, 5, 20, 30]).astype(int)
    table = pd.DataFrame("c" + codes.astype(str).astype(object), columns=list("abcd"))
    table = table.assign(y=codes.prod(axis=1) ** 0.5, z=1e6 * codes[:, 0])
    store = stored(table, plain_fit(neurons=40, activation="relu"), target=["y", "z"])
    new = table[list("abcd")][:600].mask(rng.random((600, 4)) < 0.4, "new")
    session = exported(store)
    assert_alike(session, StoredModel(store), new)
    assert b"reduction" not in store.with_suffix(".onnx").read_bytes()  # a race is not always lost
    assert json.loads(session.get_modelmeta().custom_metadata_map["targets"]) == ["y", "z"]


@pytest.mark.parametrize(
    ("labels", "calibrated"), [(("é", "B", "c"), True), ((-1, 1), False), ((False, True), True)]
)
def test_labels_keep_their_type(stored, labels, calibrated):
    store = stored(shop.graded(labels=labels), plain_fit(neurons=20, probabilities=calibrated))
    session, model = exported(store), StoredModel(store)
    assert_alike(session, model, with_surprises(shop.orders(seed=1)))
    assert type(answers(session, shop.orders(1))["prediction"].tolist()[0]) is type(labels[0])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == model.classes.tolist()


def test_stated_gaps_and_declared_levels_are_read_as_in_training(stored):
    table = shop.orders().fillna({"size": -999, "colour": "NA"})
    table["colour"] = pd.Categorical(table["colour"].replace({"green": "Red", "blue": "unknown"}))
    store = stored(table, plain_fit(neurons=20), reading=Reading(missing=["-999", "unknown"]))
    assert_alike(exported(store), StoredModel(store), table.astype({"colour": str}))


@pytest.mark.parametrize(
    "settings", [{"activation": "incremental_relu"}, {"learner": "poster", "loss": "squared"}]
)
def test_a_replay_gives_its_last_layer_only_when_asked(stored, capsys, settings):
    store = stored(table := shop.graded(1000), Replay(neurons=20, **settings))
    assert export.main([str(store), "--out", str(store.with_suffix(".onnx"))]) == 2
    assert "A replay's learner cannot be exported" in capsys.readouterr().err
    found = answers(exported(store, "--last-layer"), table)
    _, record = models.read(store, None)
    del record.model["learner"]
    layer = Predictor.of(record)
    chances = layer.model.predictions(frames.table(table, Reading(), layer.expected).held)
    np.testing.assert_allclose(found["probabilities"], chances, atol=1e-9)
    assert np.mean(found["prediction"] == table["grade"]) > 0.65


@pytest.mark.slow
def test_what_cannot_be_exported_is_named_and_nothing_is_lost(stored, capsys, monkeypatch):
    def refusal(store, out="m.onnx"):
        assert export.main([str(store), "--out", str(store.parent / out)]) == 2
        assert not (store.parent / "m.onnx").exists()
        return capsys.readouterr().err

    table, step = shop.orders(), plain_fit(neurons=5, activation="tanh")
    assert "column 'prediction'" in refusal(
        stored(table.rename(columns={"size": "prediction"}), step)
    )
    assert "sweeps" in refusal(stored(table, Sweep(step, {"neurons": [3, 5]})))
    assert "'noise 1'" in refusal(stored(table, plain_fit(neurons=5, noise_inputs=1)))
    store = stored(table, step)
    assert "is not an exported model" in refusal(store, "t.parquet")
    assert "inside the store" in refusal(store, f"{store.name}/m.onnx")
    assert len(pd.read_parquet(store.parent / "t.parquet")) == len(table)
    for _ in range(2):  # the second replaces the first
        exported(store)
    monkeypatch.setattr(document, "_MOST_BYTES", 100)
    assert "2 GiB" in refusal(store)
    monkeypatch.delitem(onnx_form._ACTIVATIONS, "tanh")
    assert "kind 'tanh'" in refusal(store)
    monkeypatch.setattr("pipeline.cli.output.find_spec", lambda _: None)
    assert "[onnx]" in refusal(store)
