"""Replays of rows that have dates: delays in time, and dated curves."""

import base64
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from river import evaluate, metrics, naive_bayes

from pipeline import Data, InputError, Replay, StoredModel
from tests.manual import ROOT


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    hours = rng.choice([0, 1, 1, 2, 9], 1500).cumsum()
    a, b = rng.normal(size=(2, 1500))
    when = pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")
    y = np.where(np.arange(1500) < 1000, a, rng.normal(size=1500)) > 0
    return pd.DataFrame({"when": when, "a": a, "b": b, "y": y})


@pytest.fixture
def replay(run, tmp_path):
    def replay(rows, time="when", **settings):
        rows.to_parquet(file := tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet", index=False)
        step = Replay(**{"neurons": 8, "inputs": ["a", "b"], "predictions": True} | settings)
        return run(Data(file, time=time), replay=step)["replay"]

    return replay


def test_a_river_learner_and_the_baseline_score_as_in_rivers_own_evaluation(replay, table):
    stored = replay(table, learner=naive_bayes.GaussianNB(), delay="6h", partition_rows=400)
    rows = [({"a": a, "b": b}, y) for _, a, b, y in table.itertuples(index=False)]
    times = iter(table["when"])
    theirs = evaluate.progressive_val_score(
        rows,
        naive_bayes.GaussianNB(),
        metrics.Accuracy(),
        lambda _: next(times),
        timedelta(hours=6),
    )
    assert float(stored["accuracy"]) == pytest.approx(theirs.get())
    newest = table["when"].searchsorted(table["when"] - timedelta(hours=6), "right") - 1
    hits = (table["y"].values[newest] == table["y"])[newest >= 0]
    assert float(stored["no_change_accuracy"]) == pytest.approx(hits.mean())


@pytest.mark.slow
@pytest.mark.parametrize("delay", ["6h", 3])
def test_curves_and_drifts_are_dated_across_nights(replay, table, tmp_path, delay):
    replay(table[:1030], delay=delay, partition_rows=333)
    continued = replay(table[900:], delay=delay, start_from=tmp_path / "result0.zarr")
    whole = replay(table, delay=delay)
    np.testing.assert_array_equal(continued["probability"], whole["probability"][1030:])
    for step in whole, continued:
        assert step["drifts"] > 0
        np.testing.assert_array_equal(
            step["time_seen"], table["when"][step["rows_seen"].values - 1]
        )
        np.testing.assert_array_equal(step["drift_time"], table["when"][step["drift_row"].values])
    with pytest.raises(InputError, match="in row 1 'when' goes back to 2024-01-01"):
        replay(table.assign(a=table["a"] + 1), delay=delay, start_from=tmp_path / "result0.zarr")


@pytest.mark.slow
def test_predicting_the_next_row_equals_replaying_one_more(replay, table, tmp_path):
    table = table.assign(y=table["a"].cumsum())
    table.loc[1499, "when"] += timedelta(hours=4)
    replay(table[:-1], delay="20h")
    model = StoredModel(tmp_path / "result0.zarr")
    assert model.inputs == ["a", "b", "when"]
    assert model.predict(table[-1:])[0] == replay(table, delay="20h")["prediction"].values[-1]


@pytest.mark.slow
def test_late_labels_new_categories_and_first_gaps_go_on(replay, table, tmp_path):
    table = table.assign(b=np.where(table["b"] > 0, "p", "q"), y=table["a"] + 3.0)
    table.loc[5, "y"] = 1e9
    replay(table[:1000].assign(y=table["y"].mask(table.index > 950)), delay="6h")
    table.loc[1200:1210, "b"], table.loc[1300, "a"] = "new", np.nan
    later = replay(table, delay="6h", start_from=tmp_path / "result0.zarr")
    assert "49 of them have gained a label" in " ".join(later.attrs["notes"])
    assert later["new_rmse"] < 0.2


def test_a_duration_needs_a_date_in_every_row(replay, table):
    for rows, time, delay, message in [
        (table, None, "6h", "Set time"),
        (table.assign(when=np.arange(1500.0)), "when", "6h", "whose unit is unknown"),
        (
            table.assign(when=table["when"].mask(table.index == 7)),
            "when",
            "6h",
            "missing in 1 rows",
        ),
        (table, "when", "100w", "no label arrives"),
    ]:
        with pytest.raises(InputError, match=message):
            replay(rows, time, delay=delay)


@pytest.mark.slow
def test_the_command_takes_a_duration_and_the_report_draws_dates(commands, table, tmp_path):
    table.to_csv("t.csv", index=False)
    settings = "--set", "time=when", "--set", "delay=6h", "--set", "neurons=8"
    replay = "run", ROOT / "workflows/replay.py", "--data", "t.csv", "--out", "r.zarr"
    assert commands(*replay, *settings)[0] == 0
    assert commands("report", "r.zarr", "--out", "r.html")[0] == 0
    charts = re.findall(r"base64,([\w+/=]+)", (tmp_path / "r.html").read_text())
    assert any(b">Mar<" in base64.b64decode(chart) for chart in charts)
