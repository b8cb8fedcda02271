from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, Fit
from pipeline.data.blocks import Blocks
from pipeline.fitting import forecast_baselines
from pipeline.reporting import contents, summary
from pipeline.system.in_process import InProcess
from tests.steps import plain_fit


def shops(step, times):
    rng, when = np.random.default_rng(0), pd.date_range("2020", periods=times, freq=step)
    table = pd.DataFrame({"when": when.repeat(3), "shop": np.tile([0, 1, 2], times)})
    return table.assign(w=rng.random(3 * times), y=5 * table.shop + rng.normal(size=3 * times))


def scored(posed, table, series=(), **data):
    problem = replace(posed(table, **data), series=series)
    return forecast_baselines.scored(InProcess(), Blocks.of(Fit(), problem, None))


@pytest.mark.parametrize("series", [(), (1,)])
@pytest.mark.parametrize(
    ("step", "times", "cycle", "steps"),
    [
        ("h", 100, "day", 24),
        ("D", 100, "week", 7),
        ("D", 500, "year", 364),
        ("MS", 100, "year", 12),
    ],
)
def test_the_errors_are_those_of_a_look_up(posed, step, times, cycle, steps, series):
    table, end = shops(step, times), times * 4 // 5
    found = scored(posed, table, series, weight="w")
    table = table.assign(at=table.index // 3, key=table.shop * len(series))
    table["phase"] = table["at"] % steps
    test = table[table["at"] >= end]

    def error(count, by):
        rows = table[table["at"].between(end - count, end - 1)]
        sums = rows.assign(y=rows.y * rows.w).groupby(by)[["y", "w"]].sum()
        predicted = test.join((sums.y / sums.w).rename("mean"), on=by)["mean"]
        return np.average((test.y - predicted) ** 2, weights=test.w) ** 0.5

    assert found.cycle == cycle
    assert found.figures == pytest.approx(
        {
            "recent_mean_rmse": error(end // 10, ["key"]),
            "last_cycle_rmse": error(steps, ["key", "phase"]),
        }
    )


def test_too_many_slots_are_joined_and_series_stay_apart(posed, monkeypatch):
    monkeypatch.setattr(forecast_baselines, "_MOST_KEYS", 3)
    found = scored(posed, shops("D", 500), (1,))
    assert found.figures["last_cycle_rmse"] == pytest.approx(1, abs=0.1)


def test_a_baseline_needs_a_time_and_a_whole_cycle(posed):
    assert scored(posed, shops("D", 100), time="none") is None
    assert [*scored(posed, shops("min", 100)).figures] == ["recent_mean_rmse"]


def test_the_store_and_the_report_have_them(run, tmp_path):
    shops("D", 100).to_parquet(tmp_path / "t.parquet")
    step = run(Data(tmp_path / "t.parquet"), it=plain_fit(neurons=5))["it"].to_dataset()
    assert (step.attrs["time"], step.attrs["cycle"]) == ("when", "week")
    shown = str(contents.metrics_table(step, summary.figures(step)).rows)
    assert f"{float(step['recent_mean_rmse']):.4g} for the recent mean" in shown
    assert f"{float(step['last_cycle_rmse']):.4g} for the same time one cycle ago" in shown
