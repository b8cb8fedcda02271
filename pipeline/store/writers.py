"""Write predictions as CSV, Parquet or Zarr, a table of rows at a time."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
import zarr

from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

ZARR_MARK = "random-feature-pipeline predictions"
_ZARR_CHUNK_ROWS = 65_536
# What a spreadsheet would take for a formula, unless it is a number.
_FORMULA = r"^[\s\x{a0}]*[-+=@＝＋－＠]|^[\t\r]"
_NUMBER = r"^ *[-+] ?[$€£¥]?(\d[\d.,' ]*|[.,]\d+)([eE][-+]?\d+)? ?[$€£¥%]? *$"
_Writer = Callable[[Path, pa.Schema, Iterable[pa.Table]], None]


def writer(path: Path) -> _Writer:
    name = re.sub(r"\.csv\.(gz|bz2|zst)$", ".csv", path.name.lower())
    for suffix, write in {".csv": _csv, ".parquet": _parquet, ".zarr": _zarr}.items():
        if name.endswith(suffix):
            return write
    raise InputError(
        f"Cannot tell a format from {path.name}. End --out in .csv, .parquet or .zarr."
    )


def _csv(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    names = _defused(pa.array(schema.names)).to_pylist()

    def safe(table: pa.Table) -> pa.Table:
        return pa.table([_defused(column) for column in table.columns], names)

    first = safe(schema.empty_table())
    with pa.output_stream(path) as stream, pyarrow.csv.CSVWriter(stream, first.schema) as out:
        for table in tables:
            out.write(safe(table))


def _defused(column: pa.Array) -> pa.Array:
    """An apostrophe makes a spreadsheet show the rest as text."""
    if not pa.types.is_string(column.type):
        return column
    formula, number = (pc.match_substring_regex(column, p) for p in (_FORMULA, _NUMBER))
    marked = pc.binary_join_element_wise("'", column, "")
    return pc.if_else(pc.and_not(formula, number), marked, column)


def _parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema) as out:
        for table in tables:
            out.write(table)


def _zarr(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """An array for each column. A name cannot hold a slash, which would make it a path."""
    names = [re.sub(r"[/\\]|^\.+$|^zarr\.json$|^__", "_", name) for name in schema.names]
    if len(set(names)) < len(names):
        raise InputError("Two columns would have the same name in Zarr. Write Parquet or CSV.")
    group = zarr.create_group(path, attributes={"format": ZARR_MARK, "columns": names})
    arrays = [
        group.create_array(
            name,
            shape=(0,),
            chunks=(_ZARR_CHUNK_ROWS,),
            dtype=values.dtype,
            dimension_names=["row"],
        )
        for name, values in zip(names, _numpy(schema.empty_table()), strict=True)
    ]
    for table in tables:
        for array, values in zip(arrays, _numpy(table), strict=True):
            array.append(values)


def _numpy(table: pa.Table) -> Iterator[HostArray]:
    """Only floats can mark a gap, so other columns that may have one become text."""
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_floating(field.type) or not (field.nullable or field.type == pa.string()):
            yield column.to_numpy()
        else:
            yield column.cast(pa.string()).fill_null("").to_numpy().astype(np.dtypes.StringDType())
