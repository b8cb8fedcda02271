"""Spellings stay apart where they differ in meaning, and rare text and row numbers are unused."""

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest

from pipeline import Data, ELMRegressor, Reading, Replay, StoredModel
from pipeline.errors import InputError
from pipeline.exporting import document
from pipeline.store import models
from tests.steps import plain_fit

ROWS = 400
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS)).round(3)


def drawn(effects, shares=None):
    """Draw a table whose target is x, a little noise, and the effect of each word."""
    words = np.random.default_rng(1).choice(list(effects), ROWS, p=shares)
    y = 3 * X + 0.1 * NOISE + [effects[word] for word in words]
    return pd.DataFrame({"x": X, "word": words, "y": y})


@pytest.fixture
def posed(load):
    return lambda table, **data: load(table.to_csv(index=False), **data)


@pytest.mark.parametrize(
    ("effects", "shares", "categories"),
    [
        ({"Rr": 0, "RR": 1, "rr": 2}, [0.49, 0.49, 0.02], 3),
        ({"polish": 0, "Polish": 1, "wax": 2, "Wax": 2}, None, 3),
        ({"2.3": 0, "2.30": 1, "2.4": 2}, None, 3),
        ({"45": 0, "045": 1, "9": 2}, None, 3),
        ({"NA": 0, "": 1, "EU": 2}, None, 2),
        ({"oak": 0, "OAK": 0, "elm": 1, "Elm": 1}, None, 2),
        ({"m": 0, "M": 0, "f": 1}, [0.48, 0.04, 0.48], 2),
    ],
)
def test_spellings_are_apart_where_the_target_differs(posed, effects, shares, categories):
    assert len(posed(drawn(effects, shares)).table.columns[1].categories()) == categories


def test_a_number_with_two_spellings_and_one_meaning_stays_a_number(posed):
    assert posed(drawn({"2.5": 0, "2.50": 0, "4": 1})).table.columns[1].kind == "number"


@pytest.mark.parametrize(
    ("effects", "classes"),
    [
        ({"Tt": 0, "tt": 1}, 2),
        ({"Na": 0, "Cl": 1, "Fe": 2}, 3),
        ({"won": 0, "Won": 0, "lost": 1}, 2),
    ],
)
def test_classes_are_apart_where_their_rows_differ(posed, effects, classes):
    assert len(posed(drawn(effects), target="word").classes) == classes


def test_labels_that_are_missing_at_random_are_no_class(posed):
    table = drawn({"yes": 0, "no": 1})
    table.loc[::5, "word"] = "NA"
    assert posed(table, target="word").classes == ("no", "yes")


@pytest.mark.parametrize("effects", [{"Tt": 0, "tt": 0, "X": 1}, {"NA": 0, "EU": 0, "AS": 0}])
def test_classes_that_the_rows_do_not_settle_are_refused(posed, effects):
    with pytest.raises(InputError, match=r"target 'word'.*--read"):
        posed(drawn(effects), target="word")
    reading = Reading(cased="word", missing=[])
    assert len(posed(drawn(effects), target="word", reading=reading).classes) == 3


def test_typed_text_stays_text_unless_it_must_be_numbers(load):
    content = drawn({"310": 0, "4.5": 1, "77": 2}).to_parquet()
    assert load(content, "t.parquet").table.columns[1].text
    assert load(content, "t.parquet", weight="word").table.columns[1].kind == "number"


@pytest.mark.parametrize("parts", [0, pytest.param(4, marks=pytest.mark.slow)])
def test_an_estimator_keeps_spellings_apart(parts):
    table = drawn({"Rr": 0, "rr": 5, "long": 9, "Long": 9}).sort_values("word", ignore_index=True)
    table = dd.from_pandas(table, parts) if parts else table
    model = ELMRegressor(neurons=20, solver="exact", grids=0).fit(table[["x", "word"]], table["y"])
    new = pd.DataFrame({"x": 0.0, "word": ["Rr", "rr", "LONG"]})
    np.testing.assert_allclose(model.predict(new), [0, 5, 9], atol=0.5)


@pytest.mark.filterwarnings("ignore:New to the model")
def test_the_onnx_file_reads_text_as_predict_does_and_holds_none_that_is_rare(run, tmp_path):
    table = drawn({"Rr": 0, "rr": 2, "Río Alto": 4, "12": 6})
    table.loc[:3, "word"] = ["call Ann", "call Ann", "call Bo", "call Cy"]
    table.to_csv(tmp_path / "t.csv", index=False)
    stored = run(Data(tmp_path / "t.csv"), fit=plain_fit(neurons=20))
    path = tmp_path / "result0.zarr"
    content = document.exported(models.read(path, None)[1]).SerializeToString()
    texts = [v.values.tolist() for v in stored["fit"].variables.values() if v.dtype.kind in "OTU"]
    assert "call " not in f"{content}{texts}{stored.attrs}{stored['fit'].attrs}"
    words = ["Rr", " rr", "RR", "RÍO  ALTO ", "río aLTO", "012", "12.0", "n/A", "Río Alto Sur"]
    new = pd.DataFrame({"x": 0.5, "word": words})
    inputs = {"x": new[["x"]].to_numpy(), "word": new[["word"]].to_numpy(object)}
    (found,) = onnxruntime.InferenceSession(content).run(None, inputs)
    np.testing.assert_allclose(found, StoredModel(path).predict(new), atol=1e-4)
    np.testing.assert_allclose(found[[0, 1, 3, 5]], [1.5, 3.5, 5.5, 7.5], atol=0.5)


@pytest.mark.slow
def test_a_continued_replay_keeps_its_spellings_apart(run, tmp_path):
    table = drawn({"Rr": 0, "rr": 5})
    table[:-6].to_csv(tmp_path / "first.csv", index=False)
    table[-6:].to_csv(tmp_path / "next.csv", index=False)
    run(Data(tmp_path / "first.csv"), it=Replay(neurons=8))
    step = Replay(neurons=8, start_from=str(tmp_path / "result0.zarr"))
    columns = run(Data(tmp_path / "next.csv"), it=step).attrs["columns"]
    assert sorted(columns[1]["apart"]) == ["Rr", "rr"]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("k", 5000 + 10 * np.arange(ROWS)),
        ("entry", np.arange(ROWS)[::-1]),
        ("a", np.sort(np.random.default_rng(2).choice(5 * ROWS, ROWS, replace=False))),
    ],
)
def test_a_row_number_is_no_input(posed, name, numbers):
    table = drawn({"oak": 0, "elm": 1})
    for rows in (table, table.sort_values("y"), table.sort_values("word")):
        numbered = rows.assign(**{name: numbers}).sample(frac=1, random_state=0)
        assert posed(numbered, target="y").use(3) == "identifier"


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("day", np.arange(ROWS)),
        ("depth", 5 * np.arange(ROWS)),
        ("grams", np.sort(np.random.default_rng(2).integers(2000, size=ROWS))),
    ],
)
def test_a_time_or_a_measurement_in_order_is_an_input(posed, name, numbers):
    for y in (X + np.sin(9 * numbers / numbers.max()), numbers + X / 10):
        assert posed(pd.DataFrame({name: numbers, "x": X, "y": y})).use(0) == "input"
