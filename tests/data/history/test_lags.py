"""Lags equal those of a naive search, and never hold a value from within the horizon."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline import Data, Fit, InputError
from pipeline.data.blocks import Blocks
from pipeline.data.column import Column
from pipeline.data.history import known
from pipeline.data.history.lagging import History, lagged
from pipeline.data.history.lags import months_before
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from pipeline.data.table import Table
from tests.loading import loaded

HOUR, DAY = 3600, 86_400
COLUMNS = Column("when", "date"), Column("shop"), Column("y")
STEPS = [
    Fit(lags="auto"),
    Fit(lags="auto", horizon="1d"),
    Fit(lags="auto", horizon="7h"),
    Fit(lags="auto", horizon="3rows"),
    Fit(lags=[2, 5], horizon=2),
    Fit(lags=["12h", "1d", 3]),
    Fit(lags=[2, "2d"], horizon="12h"),
]
SEEDS = st.integers(0, 2**32)


def shops(seed, count=90):
    """Make two shuffled series every 6 hours, with absent rows, missing values and copies."""
    rng = np.random.default_rng(seed)
    rows = np.array([(6.0 * HOUR * i, shop, 0) for i in range(count) for shop in (1, 2)])
    rows[:, 2] = rng.standard_normal(len(rows))
    rows[rng.random(len(rows)) < 0.03, 2] = np.nan
    rows[rng.integers(len(rows)), 0] = np.nan
    rows = rows[rng.random(len(rows)) > 0.1]
    return rng.permutation(np.vstack([rows, rows[:9]]))


def posed(step, rows, columns=COLUMNS):
    table = Table(columns, held=rows)
    return lagged(step, Problem(table, len(rows), (2,), None, None, time=0, series=(1,)))


def naive(lags, rows, time, shop):
    own = {t: y for t, s, y in rows.tolist() if s == shop and not math.isnan(t)}

    def before(t, distance):
        if distance.unit == "seconds":
            return t - distance.count
        earlier = sorted(u for u in own if u < t)[::-1][distance.count - 1 :]
        return earlier[0] if earlier and t - earlier[0] <= lags.reach[distance.count] else np.nan

    def value(t):
        u = max((u for u in own if u <= t and u <= last), default=np.nan)
        return own[u] if t - u < lags.gap else np.nan

    last = before(time, lags.horizon)
    for lag in lags.each:
        end = before(time, lag.back)
        if lag.window:
            end = np.minimum(end, last)
            start = before(end, lag.window)
            values = [y for t, y in own.items() if start < t <= end]
        else:
            values = [value(end - i * (lag.cycle.count if i else 0)) for i in range(lag.cycles)]
        values = [y for y in values if not math.isnan(y)]
        yield np.mean(values) if values else np.nan


@given(st.sampled_from(STEPS), SEEDS)
def test_lags_are_those_of_a_naive_search(step, seed):
    problem = posed(step, rows := shops(seed))
    made = problem.table.held[::5, problem.lags.inputs]
    expected = [list(naive(problem.lags, rows, time, shop)) for time, shop, _ in rows[::5]]
    assert np.isfinite(made).mean() > 0.5
    np.testing.assert_allclose(made, expected, atol=1e-12)


@given(st.sampled_from(STEPS), SEEDS, st.integers(40, 80))
def test_no_lag_depends_on_a_target_within_the_horizon_or_of_another_series(step, seed, place):
    problem = posed(step, rows := shops(seed))
    own, horizon = rows[:, 1] == 1, problem.lags.horizon
    times = np.unique(rows[own & np.isfinite(rows[:, 0]), 0])
    now = times[place % len(times)]
    earlier = np.r_[np.full(9, -np.inf), times[times < now]]
    last = earlier[-horizon.count] if horizon.unit == "rows" else now - horizon.count
    changed = rows.copy()
    changed[~own | (rows[:, 0] > last), 2] += 1e30
    asked = own & (rows[:, 0] <= now)
    before, after = problem.table.held[:, 3:], posed(step, changed).table.held[:, 3:]
    np.testing.assert_array_equal(before[asked], after[asked])
    assert not np.array_equal(before, after, equal_nan=True)


@given(st.sampled_from(STEPS), SEEDS)
def test_the_tail_gives_later_rows_the_lags_that_the_whole_history_would(step, seed):
    rows = shops(seed, 400)
    late = rows[:, 0] > 90 * DAY
    history = History.after(posed(step, rows[~late]))
    nothing = replace(history, points=history.points[:0], values=history.values[:0])
    whole = nothing.filled(Table(COLUMNS, held=rows)).held[late]
    np.testing.assert_allclose(
        history.filled(Table(COLUMNS, held=rows[late])).held, whole, 0, 1e-12
    )
    assert len(history.points) < (~late).sum() / 2


def test_files_and_short_chunks_give_what_memory_does(monkeypatch, tmp_path):
    held = posed(STEPS[1], shops(0)).table.held
    monkeypatch.setattr(known, "_HELD_BYTES", 64)
    monkeypatch.setattr(known, "_CHUNK", 7)
    monkeypatch.setenv("PIPELINE_SCRATCH_DIR", str(tmp_path))
    np.testing.assert_array_equal(posed(STEPS[1], shops(0)).table.held, held)
    monkeypatch.setenv("PIPELINE_SCRATCH_DIR", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="Cannot sort the history"):
        posed(STEPS[1], shops(0))


def test_a_table_of_several_files_gets_its_lags_in_the_cache(tmp_path):
    rows, folder = shops(1), tmp_path / "shops"
    frame = pd.DataFrame(rows, columns=["when", "shop", "y"])
    frame["when"] = pd.to_datetime(frame["when"], unit="s")
    folder.mkdir()
    frame[:50].to_parquet(folder / "a.parquet"), frame[50:].to_parquet(folder / "b.parquet")
    data = Data(folder, time="when", series="shop", rows=150)
    for step in STEPS[1], STEPS[4], STEPS[1]:
        problem = Problem.posed(loaded(data, Places(tmp_path / "cache")).table, data)
        table, expected = lagged(step, problem).table, posed(step, rows[:150]).table
        np.testing.assert_array_equal(table.read(range(20, 150)), expected.held[20:])
        assert table.columns[3:] == expected.columns[3:]


def test_months_go_back_as_the_calendar_does():
    days = pd.date_range("1969-10-01 06:00", "1972-04-30 06:00", unit="s")
    for count in 1, 12:
        back = days - pd.DateOffset(months=count)
        back = back.where(~days.is_month_end, back + pd.offsets.MonthEnd(0))
        assert (months_before(days.asi8.astype(float), count) == back.asi8).all()


def regular(frequency, count):
    times = pd.date_range("2001-01-01", periods=count, freq=frequency, unit="us").asi8 / 1e6
    return np.column_stack([times, np.ones(count), np.arange(count)])


@pytest.mark.parametrize(
    ("frequency", "horizon", "steps"),
    [
        ("h", "auto", {"1h": 1, "3h": 3, "1d": 24, "1w": 168, "1h ago, mean of 1d": 12.5}),
        ("h", "30h", {"30h": 30, "2d": 48, "1w ago, mean of 4 every 1w": 420}),
        ("D", "10d", {"10d": 10, "2w": 14, "52w": 364}),
        ("W", "1mo", {"5w": 5, "52w": 52}),
        ("ME", "3mo", {"3mo": 3, "4mo": 4, "12mo": 12, "3mo ago, mean of 12mo": 8.5}),
        ("MS", "auto", {"1mo": 1, "12mo": 12}),
        ("QS", "2rows", {"2 rows": 2, "12mo": 4}),
        ("4W", "auto", {"4w": 1, "52w": 13}),
        ("100ms", "auto", {"0.1s": 1, "0.3s": 3}),
    ],
)
def test_auto_takes_the_latest_values_earlier_cycles_and_means(frequency, horizon, steps):
    rows = regular(frequency, 2100 if frequency in ("h", "D") else 400)
    table = posed(Fit(lags="auto", horizon=horizon), rows).table
    for name, back in steps.items():
        column = table.names.index(f"y {name}" + " ago" * ("ago" not in name))
        assert table.held[-50:, column] == pytest.approx(rows[-50:, 2] - back)


def test_a_value_stands_in_over_a_weekend_but_not_for_a_row_that_awaits_its_target():
    history = History.after(posed(Fit(lags="1d"), rows := regular("B", 100)))  # to a Friday
    later = np.array([(rows[-1, 0] + days * DAY, 1, np.nan) for days in (3, 4)])
    made = history.filled(Table(COLUMNS, held=later)).held
    np.testing.assert_array_equal(made[:, 3:], [[99, 1], [np.nan, np.nan]])


def test_a_count_of_rows_does_not_reach_over_rows_that_were_skipped():
    history = History.after(posed(Fit(lags=1), rows := regular("D", 100)))
    for days, value in (1, 99), (2, np.nan):
        later = np.array([[rows[-1, 0] + days * DAY, 1, np.nan]])
        np.testing.assert_equal(history.filled(Table(COLUMNS, held=later)).held[0, 3], value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": "1d,7d", "horizon": "2d"}, "1d is shorter than the horizon 2d"),
        ({"lags": [1, 7], "horizon": 2}, "1 row is shorter than the horizon 2 rows"),
        ({"lags": 1, "horizon": "2d"}, "shorter than the horizon"),
        ({"lags": "auto", "horizon": 24}, "has no unit"),
        ({"lags": "1y"}, "too short for the lag 12mo"),
        ({"lags": 90}, "too short for the lag 90 rows"),
        ({"lags": "auto", "horizon": "1y"}, "too short for the horizon"),
        ({"horizon": "1d"}, "Set lags=auto"),
        ({"lags": 1, "noise_inputs": 1}, "cannot go with lags"),
        *(({"lags": bad}, "lags cannot take") for bad in (0, -1, 1.5, True, [], "soon", "0d")),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        posed(Fit(**settings), regular("D", 100))


def test_bad_tables_are_refused():
    rows, step = regular("D", 100), Fit(lags="1d")
    problem = Problem(Table(COLUMNS, held=rows), 100, (2,), None, None, time=0)
    for attempt, message in [
        (lambda: posed(step, np.vstack([rows, rows[4] + [0, 0, 1]])), "2001-01-05 .* is repeated"),
        (lambda: posed(step, rows[:, [0, 2, 2]]), "No series has a target at two times"),
        (lambda: posed(step, rows, (Column("when"), *COLUMNS[1:])), "plain numbers"),
        (lambda: posed(step, rows, (COLUMNS[0], Column("y 1d ago"), COLUMNS[2])), "Rename it"),
        (lambda: Blocks.of(step, replace(problem, time=None), None), "lags needs .* time=when"),
        (lambda: lagged(step, replace(problem, classes=(0, 1))), "task=regression"),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": None, "series": "shop"}, "series needs the column of times"),
        ({"time": "when", "series": "shop,when"}, "is the time"),
        ({"time": "when", "series": "y"}, "is the target"),
        ({"time": "when", "series": "town"}, "not a column"),
    ],
)
def test_bad_series_are_refused(settings, message):
    table = Table(COLUMNS, held=shops(0))
    with pytest.raises(InputError, match=message):
        Blocks.of(Fit(), Problem.posed(table, Data(task="regression", **settings)), None)


@pytest.mark.parametrize(("lags", "series"), [("1d", "shop"), (None, "shop"), ("1d", None)])
def test_lags_and_series_take_the_only_dates_as_the_time_in_any_order(load, lags, series):
    days = np.random.default_rng(0).permutation(pd.date_range("2024-01-01", periods=50).date)
    text = "when,shop,y\n" + "".join(f"{day},a,{i}.5\n" for i, day in enumerate(days))
    split = Blocks.of(Fit(lags=lags), load(text, series=series), None).split
    assert (split.kind, split.after) == ("time", "2024-02-09")
