"""A replay's store serves the learner that was scored."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, InputError, Replay, StoredModel
from tests import reference
from tests.manual import ROOT


def series(rows, classes=None):
    """Neighbouring rows share a level that no input shows, so recent labels matter."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    y = x[:, 0] + np.repeat(rng.normal(0, 3, rows), 40)[:rows]
    return x, y if classes is None else np.digitize(y, [-1, 1]).astype(float)


@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize(
    "settings",
    [{}, {"delay": 7}, {"learner": "poster", "activation": "incremental_relu", "delay": 3}],
)
@pytest.mark.slow
def test_predicting_the_next_row_equals_replaying_one_more(run, csv, tmp_path, classes, settings):
    x, y = series(701, classes)
    step = Replay(neurons=12, predictions=True, **settings)
    run(csv(x[:-1], y[:-1]), replay=step)
    longer = run(csv(x, y), replay=step)["replay"]
    model = pickle.loads(pickle.dumps(StoredModel(tmp_path / "result0.zarr")))
    assert model.predict(x[-1:])[0] == longer["prediction"].values[-1]
    if classes:
        np.testing.assert_allclose(model.predict_proba(x[-1:])[0], longer["probability"][-1], 1e-10)


def test_each_row_is_predicted_as_if_it_came_next(run, csv, commands):
    x, y = series(1400)
    run(csv(x[:700], y[:700]), replay=Replay(neurons=12, precision="float64"))
    new = csv(x[700:], y[700:])
    status, _, err = commands("predict", "result0.zarr", "--data", new, "--out", "p.csv")
    assert status == 0, err
    model = StoredModel("result0.zarr")
    singly = [model.predict(x[row : row + 1])[0] for row in range(700, 1400, 70)]
    np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"][::70], singly, 1e-9)


@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.slow
def test_the_frozen_score_is_that_of_stores_cut_short(run, csv, tmp_path, classes):
    x, y = series(1000, classes)
    y[::13] = np.nan
    table, step = csv(x, y), Replay(neurons=12, precision="float64", partition_rows=400)
    errors = []
    for number, start in enumerate((700, 800, 900)):
        run(Data(table, rows=start), replay=step)
        rows = slice(start, start + 100)
        errors += [StoredModel(tmp_path / f"result{number}.zarr").predict(x[rows]) - y[rows]]
    errors, whole = np.concatenate(errors), run(table, replay=step)["replay"]
    errors = errors[~np.isnan(errors)]
    assert whole["frozen_rows"] == len(errors)
    if classes:
        assert float(whole["frozen_accuracy"]) == pytest.approx(np.mean(errors == 0))
    else:
        assert float(whole["frozen_rmse"]) == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_the_summary_says_when_a_score_needs_new_labels(commands, csv):
    replay = "run", ROOT / "workflows/replay.py", "--set", "neurons=30", "--data"
    _, out, err = commands(*replay, csv(*series(2000)))
    assert "frozen_rmse" in out
    assert "needs labels to keep coming" in err
    _, out, err = commands(*replay, csv(*reference.table(2000)), "--json")
    assert json.loads(out)["steps"]["replay"]["frozen_rows"] == 600
    assert "needs labels" not in err


def test_a_new_category_gets_the_mean_of_the_known_ones(run, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": rng.choice(["a", "a", "a", "b"], 600)})
    table.assign(y=10.0 * (table["kind"] == "b") + rng.random(600)).to_csv(
        file := tmp_path / "t.csv", index=False
    )
    run(file, replay=Replay(neurons=8))
    with pytest.warns(UserWarning, match="kind=c"):
        a, b, c = StoredModel(tmp_path / "result0.zarr").predict(pd.DataFrame({"kind": [*"abc"]}))
    share = np.mean(table["kind"] == "b")
    assert c == pytest.approx((1 - share) * a + share * b)


def test_a_learner_that_got_no_label_is_refused(run, csv, tmp_path):
    x, y = series(50)
    y[:40] = np.nan
    run(csv(x, y), replay=Replay(neurons=4, delay=20))
    with pytest.raises(InputError, match="No label had arrived"):
        StoredModel(tmp_path / "result0.zarr")
