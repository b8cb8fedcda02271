"""Special types and packed numbers give the values that their writers meant."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
import xarray as xr
import zarr

from pipeline import ELMRegressor
from tests.data.parsing.test_other_tools import read


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
@pytest.mark.parametrize("edges", [[0, 5, 9], [0.5, 5, 9], pd.to_datetime([0, 5, 9], unit="D")])
def test_intervals_are_categories_as_pandas_prints_them(tmp_path, write, edges):
    bands = pd.Series(pd.Categorical.from_codes([1, -1, 0], pd.IntervalIndex.from_breaks(edges)))
    if write is pd.DataFrame.to_parquet:  # which cannot write them as a categorical
        bands = pd.Series(pd.arrays.IntervalArray(bands.tolist()))
    write(bands.to_frame("band"), path := tmp_path / f"t.{write.__name__[3:]}")
    assert read(path) == {"band": [str(bands[0]), None, str(bands[2])]}


def test_string_views_are_read_from_a_file_and_by_an_estimator(tmp_path):
    codes = np.arange(60, dtype="uint32") % 3
    kinds = pa.DictionaryArray.from_arrays(codes, pa.array(["p", "q", "r"], pa.string_view()))
    table = pa.table({"kind": kinds})
    pyarrow.feather.write_feather(table, tmp_path / "t.feather")
    assert read(tmp_path / "t.feather")["kind"][:4] == ["p", "q", "r", "p"]
    model = ELMRegressor(5).fit(table, codes**2)
    assert model.feature_names_in_.tolist() == ["kind"]
    np.testing.assert_allclose(model.predict(table[:3]), [0, 1, 4], atol=0.1)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "packing",
    [
        {"dtype": "int16", "scale_factor": 0.5, "add_offset": 100, "_FillValue": -1},
        {"dtype": "float32", "_FillValue": -999.9},
    ],
)
def test_a_matrix_that_xarray_packed_is_unpacked(tmp_path, version, packing):
    matrix = xr.Dataset({"m": (("i", "j"), [[100.5, np.nan], [103, 100]])})
    matrix.to_zarr(tmp_path, encoding={"m": packing}, zarr_format=version, consolidated=False)
    assert read(tmp_path / "m") == {"column_0": [100.5, 103], "column_1": [None, 100]}


def test_a_plain_group_is_unpacked_and_its_zeros_stay(tmp_path):
    packing = {"scale_factor": 2, "missing_value": 9}
    zarr.open_group(tmp_path).create_array("a", data=np.array([0, 9, 4]), attributes=packing)
    assert read(tmp_path) == {"a": [0, None, 8]}


@pytest.mark.parametrize("suffix", ["parquet", "feather"])
def test_a_name_that_comes_again_is_numbered(tmp_path, suffix):
    write = pyarrow.feather.write_feather if suffix == "feather" else pyarrow.parquet.write_table
    write(pa.table([[1], [2], [3], [4]], ["a", "a.1", "a", "a"]), tmp_path / f"t.{suffix}")
    assert read(tmp_path / f"t.{suffix}") == {"a": [1], "a.1": [2], "a.2": [3], "a.3": [4]}
