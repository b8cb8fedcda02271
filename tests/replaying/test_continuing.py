"""A replay that starts from a stored learner gives what one long run gives."""

import shutil

import numpy as np
import pytest
import xarray as xr
import zarr

from pipeline import Data, Fit, InputError, Replay
from tests import reference


@pytest.fixture
def table(tmp_path):
    """Write some rows of a table with a text input, missing labels and a class that comes late."""

    def write(rows, classify=True, header="x0,x1,kind,y"):
        x, y = reference.table(3000, inputs=2, classes=3 if classify else None)
        labels = np.array(["b", "c", "d"])[y] if classify else y.astype(str)
        if classify:
            labels[1500::4] = "a"
        labels[::11] = ""
        kinds = np.array(["p", "q", "r"])[np.arange(3000) % 3]
        lines = [f"{x[i, 0]},{x[i, 1]},{kinds[i]},{labels[i]}" for i in rows]
        path = tmp_path / f"rows{rows.start}-{rows.stop}.csv"
        path.write_text("\n".join([header, *lines]))
        return str(path)

    return write


@pytest.fixture
def first(run, table, tmp_path):
    run(table(range(700)), replay=Replay(neurons=8))
    return tmp_path / "result0.zarr"


@pytest.mark.slow
@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize(
    "settings",
    [
        {"delay": 30, "max_neurons": 40},
        {"learner": "poster", "activation": "rbf", "scaling": "range", "warm_up": 50},
        {"activation": "incremental_relu", "recent_labels": False},
    ],
)
def test_stopping_and_continuing_changes_nothing(run, table, tmp_path, classify, settings):
    def night(rows, **more):
        step = Replay(neurons=8, predictions=True, **settings, **more)
        return run(table(rows, classify), replay=step)["replay"].to_dataset()

    # One night brings a single row, and the next nothing but a row without a label.
    cuts, nights = [0, 768, 769, 770, 771, 3000], []
    for n in range(5):
        earlier = tmp_path / f"result{n - 1}.zarr" if n else None
        nights.append(night(range(cuts[n], cuts[n + 1]), start_from=earlier, partition_rows=500))
    whole = night(range(3000))
    same = [name for name in whole if "seconds" not in name and "row" not in whole[name].dims]
    same = [name for name in same if not name.startswith(("frozen_", "profile_"))]  # of one night
    xr.testing.assert_equal(nights[-1][same], whole[same])

    def answers(step):
        values = step["prediction"].fillna(0).values
        return step["output"].values[values.astype(int)] if classify else values

    joined, known = np.concatenate(list(map(answers, nights))), whole["prediction"].notnull().values
    np.testing.assert_array_equal(joined[known], answers(whole)[known])
    assert nights[-1]["row"].values.tolist() == list(range(771, 3000))


@pytest.mark.slow
def test_a_file_that_has_grown_goes_on_where_it_ended(run, table, first):
    grown = run(table(range(2000)), replay=Replay(neurons=8, start_from=first))["replay"]
    whole = run(table(range(2000)), replay=Replay(neurons=8))["replay"]
    assert (grown["accuracy"], grown["new_rows"]) == (whole["accuracy"], 1300)
    before = xr.open_datatree(first, engine="zarr")["replay"]
    hits, rows = (
        whole["accuracy"] * whole["scored_rows"] - before["accuracy"] * before["scored_rows"],
        whole["scored_rows"] - before["scored_rows"],
    )
    assert float(grown["new_accuracy"]) == pytest.approx(float(hits / rows))


@pytest.mark.slow
def test_columns_are_matched_by_name_and_a_new_category_is_pointed_out(run, tmp_path, first):
    def night(text):
        (tmp_path / "night.csv").write_text(text)
        step = Replay(neurons=8, start_from=first, predictions=True)
        return run(Data(tmp_path / "night.csv", target="y"), replay=step)["replay"]

    usual = night("x0,x1,kind,y\n999,1020,r,b\n1001,990,s,c\n")
    shuffled = night("y,kind,x1,x0\nb,r,1020,999\nc,s,990,1001\n")
    xr.testing.assert_equal(usual["probability"], shuffled["probability"])
    assert "new categories kind=s" in usual.attrs["notes"][0]


@pytest.mark.slow
def test_what_cannot_go_on_is_refused(run, table, tmp_path, first):
    def refused(message, data=None, start_from=first, **settings):
        step = Replay(**{"neurons": 8, **settings}, start_from=start_from)
        with pytest.raises(InputError, match=message):
            run(data or table(range(700, 900)), replay=step)

    run(Data("sea", rows=100), fit=Fit(neurons=5))
    refused("holds no replay", start_from=tmp_path / "result1.zarr")
    refused("not a result store", start_from=tmp_path / "nowhere.zarr")
    refused("learned with neurons=8 delay=0", neurons=9, delay=4)
    refused("already learned these 700 rows", table(range(700)))
    refused("needs the column 'x1'", table(range(700, 900), header="x0,x2,kind,y"))
    refused("learned the target 'y'", table(range(700, 900), header="x0,x1,kind,z"))
    refused("'y' holds numbers", table(range(700, 900), classify=False))
    refused("'x1' holds text", table(range(700, 900), header="x0,kind,x1,y"))
    shutil.rmtree(first / "replay/state/float32/c")
    refused("is damaged")
    zarr.open_group(first, mode="r+").attrs["format_version"] = 99
    refused("newer release")
