"""A continued replay meets categories that are new, missing, or declared where they were not."""

import numpy as np
import pandas as pd
import pytest

from pipeline import Replay

pytestmark = pytest.mark.slow


@pytest.fixture
def night(run, tmp_path):
    """Replay a frame, from the store of the run with the number `after`."""

    def night(frame, after=None, **more):
        path = tmp_path / f"{len(list(tmp_path.glob('*.parquet')))}.parquet"
        frame.to_parquet(path, index=False)
        start_from = None if after is None else tmp_path / f"result{after}.zarr"
        step = Replay(neurons=20, predictions=True, start_from=start_from, **more)
        return run(str(path), replay=step)["replay"]

    return night


def table(rows, effects, shares, seed=0):
    random = np.random.default_rng(seed)
    x, kind = random.normal(size=rows), pd.Series(random.choice(list(effects), rows, p=shares))
    return pd.DataFrame({"x": x, "kind": kind, "y": x + kind.map(effects)})


MONDAY = table(2000, {"p": 0, "q": 10, "r": 30}, [0.6, 0.2, 0.2])


@pytest.mark.parametrize("settings", [{}, {"scaling": "range", "warm_up": 100, "delay": 3}])
def test_a_new_or_missing_category_is_predicted_as_the_average_one(night, settings):
    night(MONDAY, **settings)
    rows = pd.DataFrame({"x": [0, 1, 0, 0.0], "kind": ["new", "new", "q", None]})
    later = night(rows.assign(y=[np.nan, np.nan, 10, 50]), 0, **settings)
    # The mean effect is about 8. No known category has it, nor has their plain mean.
    mean = (MONDAY.y - MONDAY.x).mean()
    np.testing.assert_allclose(later["prediction"], [mean, mean + 1, 10, mean], atol=1)


def test_a_new_category_gets_the_shares_of_the_classes(night):
    night(MONDAY.assign(y=MONDAY.kind.str.upper()))
    later = night(pd.DataFrame({"x": [0, 0.0], "kind": ["new", "q"], "y": ["R", "Q"]}), 0)
    np.testing.assert_allclose(later["probability"][0], [0.6, 0.2, 0.2], atol=0.05)
    assert later["prediction"].values.tolist() == [0, 1]


def test_a_new_category_is_learned_whatever_the_partitions_and_nights(night):
    rows = table(400, {"p": 0, "q": 10, "r": 30, "new": -20}, [0.4, 0.2, 0.2, 0.2], seed=1)
    night(MONDAY, delay=5)
    whole = night(rows, 0, delay=5)["prediction"].values
    early = night(rows[:15], 0, delay=5)["prediction"]
    late = night(rows[15:], 2, delay=5, partition_rows=7)["prediction"]
    np.testing.assert_array_equal(np.append(early, late), whole)
    errors = (whole - rows.y)[rows.kind == "new"]
    assert errors.iloc[0] > 20
    assert errors.iloc[-30:].abs().mean() < 2


def test_levels_that_were_merged_stay_so_when_a_file_declares_them(night):
    plain = table(900, {"North": 0, "north": 0, "NA": 10, "South": 30}, [0.3, 0.2, 0.2, 0.3])
    declared = plain.astype({"kind": "category"})
    night(plain[:500])
    second, third = night(declared[:700], 0), night(declared, 1)
    assert (second["new_rows"], third["new_rows"]) == (200, 200)
    assert not [note for note in third.attrs["notes"] if "new categories" in note]
    both = np.append(second["prediction"], third["prediction"])
    np.testing.assert_array_equal(both, night(plain)["prediction"][500:])
