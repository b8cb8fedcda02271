"""With `time=auto`, a fit takes the dates that its rows follow."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, Fit, Replay
from pipeline.data.blocks import Blocks
from pipeline.data.sources.catalog import Entry
from pipeline.data.splitting import time_order
from pipeline.jobs.plan import plan
from tests.fitting.test_time import demand, shuffled


def taken(problem, step=None, entry=None):
    time = Blocks.of(step or Fit(), problem, entry).problem.time
    return None if time is None else problem.table.names[time]


def late(frame, days):
    """Give dates that are up to so many days after each row's."""
    return frame["day"] + pd.to_timedelta(np.random.default_rng(1).integers(0, days, 600), "D")


def first(frame, **columns):
    return pd.concat([pd.DataFrame(columns), frame], axis=1)


TABLES = {
    "rising": (lambda t: t, "day"),
    "falling": (lambda t: t[::-1], "day"),
    "by shop": (lambda t: t.sort_values(["shop", "day"]), "day"),
    "five dates a shop": (lambda t: demand(5, 100).sort_values(["shop", "day"]), "day"),
    "nearly in order": (lambda t: t.assign(day=late(t, 3)), "day"),
    "beside its delivery": (lambda t: first(t, sent=late(t, 3)), "day"),
    "beside its week": (lambda t: first(t, week=t["day"].dt.floor("7D")), "day"),
    "beside a birth": (lambda t: first(t, born=shuffled(t)["day"].to_numpy()), "day"),
    "beside a column named auto": (lambda t: first(t, auto=t["price"] ** 2), "day"),
    "a few gaps": (lambda t: t.assign(day=t["day"].mask(t.index % 50 == 0)), "day"),
    "many gaps": (lambda t: t.assign(day=t["day"].mask(t.index % 5 == 0)), None),
    "mostly one date": (lambda t: t.assign(day=t["day"].clip(upper=t["day"][100])), None),
    "shuffled": (shuffled, None),
    "tiny": (lambda t: t[::40], None),
    "numbers": (lambda t: t.assign(day=t.index // 10), None),
}


@pytest.mark.parametrize("name", TABLES)
def test_which_column_is_taken(posed, name):
    change, expected = TABLES[name]
    assert taken(posed(change(demand(60)))) == expected


@pytest.mark.parametrize("word", ["none", None])
def test_none_gives_a_random_split(posed, word):
    assert Blocks.of(Fit(), posed(demand(60), time=word), None).split.kind == "random"


def test_groups_get_a_time_only_with_test_after(posed):
    problem = posed(demand(60, 30), groups="shop")
    assert (taken(problem), taken(problem, Fit(test_after="2024-02-10"))) == (None, "day")


@pytest.mark.parametrize(
    ("step", "split"), [(Fit(test_rows=95), {}), (Fit(), {"last": 95})], ids=["step", "catalog"]
)
def test_a_count_still_tests_the_last_rows_of_the_file(posed, step, split):
    entry = Entry(name="mine", split=split)
    rising, falling = (Blocks.of(step, posed(demand(60)[::way]), entry) for way in (1, -1))
    assert [(r.split.kind, r.split.test_rows) for r in (rising, falling)] == [("last rows", 95)] * 2
    assert (rising.problem.time, falling.problem.time) == (0, None)
    assert rising.split.timeline.times[-1] == demand(60)["day"][504].timestamp()


def test_a_catalogs_random_split_stays(posed):
    assert taken(posed(demand(60)), entry=Entry(name="mine", split={"random": 50})) is None


@pytest.mark.parametrize(("tested", "expected"), [(np.s_[500:], "day"), (np.s_[::7], None)])
def test_test_data_gets_a_time_only_if_it_is_later(posed, tested, expected):
    test = posed(demand(60)[tested]).table
    assert taken(replace(posed(demand(60)[:500]), test=test)) == expected


def test_a_replay_takes_no_time_unasked(posed):
    assert plan(Replay(), posed(demand(60)[::-1]), None, None).problem.time is None


@pytest.mark.parametrize(
    ("name", "time", "noted"),
    [("Year", "auto", True), ("lifetime", "auto", False), ("Year", "none", False)],
)
def test_numbers_that_are_named_as_a_time_get_a_note(posed, name, time, noted):
    frame = demand(30).assign(day=np.arange(300) // 50).rename(columns={"day": name})
    assert any(time_order.notes(posed(frame, time=time), "it")) == noted


def test_the_word_none_is_stored_as_the_command_gives_it():
    assert Data(time="none") == Data(time=None)


@pytest.mark.slow
def test_the_fit_says_which_time_it_took(commands):
    demand(30).to_csv("t.csv", index=False)
    command = "run", "fit", "--data", "t.csv", "--out", "o", "--json", "--set", "effort=quick"
    _, printed, said = commands(*command)
    assert "The rows follow 'day', so the fit takes it as the time" in " ".join(said.split())
    assert json.loads(printed)["steps"]["fit"]["test_rows"] == 60
    said = commands(*command, "time=none", "--overwrite")[2]
    assert "tested on a random" in said
    assert "The rows follow" not in said
