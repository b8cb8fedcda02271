"""Labels, levels and columns stay what their source said they were."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline import Data, ELMClassifier, ELMRegressor, Reading, Replay, StoredModel
from pipeline.data.column import Column, Form
from pipeline.data.parsing import frames, integers, matching
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from pipeline.data.splitting.lottery import GroupLottery
from pipeline.data.table import Table
from pipeline.errors import InputError
from tests.loading import loaded
from tests.steps import plain_fit

LONG = 15 * 10**17
WHICH = np.arange(90) % 3
X = 5.0 * WHICH + np.random.default_rng(0).normal(0, 0.1, 90)


def posed(path, **settings):
    data = Data(str(path), **settings)
    return Problem.posed(loaded(data, Places(path.parent / "cache")).table, data)


@pytest.mark.parametrize(
    "labels",
    [
        pa.array([LONG + 1, LONG + 2, LONG + 3]),
        pa.array([1, 2**64 - 2, 2**64 - 1], pa.uint64()),
        pa.array([Decimal(10**25 + i) for i in range(3)]),
        pa.array([str(-LONG - 1), str(-LONG - 2), "7"]),
    ],
)
def test_long_labels_and_groups_keep_every_digit(tmp_path, labels):
    path, column = tmp_path / "t.parquet", labels.take(WHICH)
    pq.write_table(pa.table({"x": X, "g": column, "y": column}), path)
    problem = posed(path, groups="g")
    block = problem.table.read(range(90))
    assert list(map(int, problem.classes)) == list(map(int, labels.to_pylist()))
    assert problem.labels(block).tolist() == WHICH.tolist()
    groups = GroupLottery.share(1e-9, problem.table.columns[1], 1, 0)
    assert groups.is_test(block).sum() == 30
    amounts = posed(path, task="regression").table.read(range(3))[:, 2]
    assert amounts == pytest.approx(list(map(float, labels.to_pylist())))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
@pytest.mark.parametrize("others", [[LONG + 2, LONG + 3], [LONG, 7], [5, 7]])
def test_a_long_mark_for_a_gap_matches_no_neighbour(tmp_path, suffix, others):
    path = tmp_path / f"t.{suffix}"
    frame = pd.DataFrame({"x": X, "y": np.array([LONG + 1, *others])[WHICH]})
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(path, index=False)
    reading = Reading(missing=(str(LONG + 1),))
    problem = posed(path, reading=reading)
    assert list(problem.classes) == sorted(others)
    for table in (problem.table, frames.table(frame, reading)):
        assert np.isnan(table.read(range(90))[:, 1]).tolist() == (WHICH == 0).tolist()


def test_the_codes_of_an_array_are_those_of_its_numbers():
    numbers = [0, -3, 2**53 + 1, 2**60, -(2**63), 2**63 - 1, -LONG - 1]
    assert integers.codes(np.array(numbers)).tolist() == list(map(integers.code, numbers))


@pytest.mark.slow
def test_long_labels_go_through_a_store_and_a_continued_replay(run, tmp_path):
    labels = LONG + 1 + WHICH
    pd.DataFrame({"x": X, "y": labels}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"x": X + 0.01, "y": labels}).to_csv(tmp_path / "b.csv", index=False)
    fit, first = plain_fit(neurons=20, class_weights={LONG + 1: 2}), tmp_path / "result0.zarr"
    run(str(tmp_path / "a.csv"), fit=fit, replay=Replay(neurons=5))
    assert StoredModel(first).predict(X[:, None]).tolist() == labels.tolist()
    later = run(str(tmp_path / "b.csv"), replay=Replay(neurons=5, start_from=str(first)))
    assert later["replay"]["output"].values.tolist() == labels[:3].tolist()


@pytest.mark.parametrize("order", ["12", "21"])
def test_declared_levels_hold_in_a_folder_that_has_plain_text_too(tmp_path, order):
    (folder := tmp_path / "t").mkdir()
    frame = pd.DataFrame({"x": X, "y": np.array(["AA", "Aa", "NA"])[WHICH]})
    frame.astype({"y": "category"}).to_parquet(folder / f"{order[0]}.parquet")
    frame.to_csv(folder / f"{order[1]}.csv", index=False)
    assert posed(folder).table.columns[1].categories() == {"AA": 60, "Aa": 60, "NA": 60}


@pytest.mark.parametrize("levels", [["AA", "Aa", "aa"], ["NA", None, "US"], ["1", "01", "001"]])
def test_an_estimator_keeps_declared_levels_apart(levels):
    plain = pd.DataFrame({"g": np.array(levels, object)[WHICH]})
    model = ELMRegressor(10).fit(plain.astype("category"), X)
    assert model.score(plain, X) > 0.99


@pytest.mark.parametrize(
    ("labels", "given", "kind"),
    [
        ([LONG + 1, LONG + 2], "Int64", "int64"),
        ([2**64 - 2, 2**64 - 1], "UInt64", "uint64"),
        ([False, True], "boolean", "bool"),
        (["a", "A"], "string", "object"),
        ([3, 4], "category", "int64"),
        ([1.0, 2.0], "Float64", "float64"),
    ],
)
def test_predictions_have_the_type_of_the_labels(labels, given, kind):
    y = pd.Series([labels[i] for i in WHICH // 2], dtype=given)
    predicted = ELMClassifier(20).fit(X[:, None], y).predict(X[:, None])
    assert (predicted.dtype, predicted.tolist()) == (kind, y.tolist())


@pytest.mark.parametrize("names", [["a", 2024], [0, 1], [7, 3], ["feature_1", "feature_2"]])
def test_an_estimator_matches_columns_by_name(names):
    frame = pd.DataFrame(dict(zip(names, [X, X[::-1] ** 2], strict=True)))
    model = ELMRegressor(10).fit(frame, X)
    assert model.predict(frame.iloc[:, ::-1]) == pytest.approx(model.predict(frame))


def expected(*names):
    return matching.Expected(tuple(map(Form, names)), "the model", others_allowed=True)


def test_columns_that_do_not_fit_are_refused_or_remarked_on():
    sparse = Header(("feature_1", "feature_2", "label"), sparse=True)
    with pytest.raises(InputError, match="lacks the column 'area'"):
        matching.matched(sparse, expected("area", "feature_1"))
    assert "no such feature: feature_2" in next(matching.doubts(sparse, expected("feature_1")))
    with pytest.raises(InputError, match="lacks the column 'A'"):
        matching.matched(Header(("a",)), expected("a", "A"))
    with pytest.warns(UserWarning, match="go by their order"):
        frames.table(pd.DataFrame({"b": X, "a": X}), Reading(), expected("column_0", "column_1"))


def test_folder_names_and_coordinates_move_no_position():
    roles = {"x": "", "y": "", "time": "coordinate", "year": "folder"}
    table = Table(tuple(Column(n, role=role) for n, role in roles.items()), held=np.zeros((5, 4)))
    problem = Problem.posed(table, Data("t"))
    assert (problem.target_names, problem.inputs()) == (["y"], [0, 3])
    assert problem.inputs([-1, "year"]) == [2, 3]
    header = Header(("column_0", "year"), named=False, added=1)
    forms = Form("x"), Form("y", "ignored"), Form("year", role="folder")
    assert matching.matched(header, matching.Expected(forms, "it", ("y",))) == (0, None, 1)


def test_a_libsvm_label_that_would_be_rounded_is_refused(run, tmp_path):
    (tmp_path / "t.svm").write_text("1 1:0.5\n9007199254740993 1:0.7\n")
    with pytest.raises(ValueError, match="line 2 has a label past"):
        run(str(tmp_path / "t.svm"), fit=plain_fit())
