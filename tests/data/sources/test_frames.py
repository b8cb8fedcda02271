"""`Data` takes a frame as it takes a file of the same rows."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pipeline import Data, InputError, Reading, StoredModel, Workflow, run_workflow
from pipeline.data.cache import inventory
from pipeline.data.parsing import frames
from pipeline.data.sources.places import Places
from tests import loading, shop
from tests.steps import plain_fit

ORDERS = shop.orders(60).astype({"colour": "category"})
WAYS = {
    "pandas": lambda frame: frame.set_axis(frame.index[::-1]),
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.concat_tables(map(pa.table, (frame[:9], frame[9:]))),
    "a stream": lambda frame: pa.table(frame).to_reader(7),
    "dask": lambda frame: dd.from_pandas(frame, 3),
}


def rows_of(source, folder, **data):
    table = loading.loaded(Data(source, **data), Places(folder / "cache")).table
    return [(c.name, c.kind) for c in table.columns], table.read(range(table.rows))


@pytest.mark.parametrize("way", WAYS)
def test_a_frame_gives_the_table_of_its_file(tmp_path, way):
    ORDERS.to_parquet(tmp_path / "t.parquet")
    expected = rows_of(tmp_path / "t.parquet", tmp_path)
    np.testing.assert_equal(rows_of(WAYS[way](ORDERS), tmp_path), expected)
    inventory.clean(tmp_path / "cache", lambda _: True)
    assert not [file for file in tmp_path.glob("cache/downloads/**/*") if file.is_file()]


def test_each_type_is_read_as_an_estimator_reads_it(tmp_path):
    typed = {
        "category": (["a", None, "A"], pl.Categorical),
        "enum": (["lo", "hi", None], pl.Enum(["lo", "mid", "hi"])),
        "date": ([date(2026, 1, 2), None, date(1970, 1, 2)], pl.Date),
        "moment": ([datetime(2026, 1, 2, 3), None, None], pl.Datetime("ms", "Europe/Paris")),
        "wait": ([timedelta(hours=1), None, timedelta(0)], pl.Duration),
        "clock": ([time(1), time(2), None], pl.Time),
        "money": ([Decimal("1.25"), None, Decimal(2)], pl.Decimal(9, 2)),
        "list": ([[1], [], None], pl.List(pl.Int8)),
        "record": ([{"a": "x"}] * 3, pl.Struct({"a": pl.String})),
        "none": ([None] * 3, pl.Null),
        "y": ([1, 2, 3], pl.UInt8),
    }
    frame = pl.DataFrame([pl.Series(name, *given) for name, given in typed.items()])
    mixed = pd.DataFrame({"size": [1, "?", 3], "code": pd.Categorical([5, 7, 5]), "y": [1, 2, 3]})
    kinds = {}
    for given in frame, mixed:
        held, (own, rows) = frames.table(given, Reading()), rows_of(given, tmp_path)
        assert own == [(column.name, column.kind) for column in held.columns]
        np.testing.assert_equal(rows, held.held)
        kinds |= own
    expected = {"category": "cased", "enum": "cased", "moment": "date", "money": "number"}
    assert kinds.items() >= (expected | {"list": "ignored", "size": "number"}).items()


@pytest.mark.slow
def test_a_workflow_on_frames_is_finished_until_their_rows_change(client, tmp_path):
    def ran(frame):
        data = Data(dd.from_pandas(frame[:50], 2), test_data=pl.from_pandas(frame[50:]))
        workflow = Workflow(data, {"fit": plain_fit(neurons=0)})
        return run_workflow(workflow, client, tmp_path / "m.zarr", cache_dir=tmp_path / "cache")

    first = ran(ORDERS)
    errors = StoredModel(tmp_path / "m.zarr").predict(ORDERS[50:]) - ORDERS.price[50:]
    assert first["steps"]["fit"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), 1e-4)
    assert ran(ORDERS.copy()) == first
    with pytest.raises(InputError, match="the data has changed"):
        ran(ORDERS.assign(price=ORDERS.price + 1))


def test_what_is_no_frame_is_refused(tmp_path):
    with pytest.raises(InputError, match="a path or a frame"):
        Data(np.zeros((3, 2)))
    for given, cause in (ORDERS.price, "not rows × columns"), (ORDERS[:0], "has no rows"):
        with pytest.raises(InputError, match=cause):
            rows_of(given, tmp_path)
    wide = pl.DataFrame({"a": pl.Series([1, 2], dtype=pl.Int128)})
    for given, cure in (wide, "Cast that column"), (wide.lazy(), "Call collect"):
        with pytest.raises(InputError, match=cure):
            frames.table(given, Reading())
