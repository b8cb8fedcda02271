"""Read NumPy arrays, and pandas, Polars or Arrow tables, as files are read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.data.parsing.formats.arrow_types import MIXED, ordinary
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.parsing.formats.typed import TypedReader, held
from pipeline.data.parsing.matching import Expected
from pipeline.data.parsing.recipe import Recipe, UnexpectedValue
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.settings import Reading
from pipeline.system.redaction import warn


def table(given: Any, reading: Reading, expected: Expected | None = None) -> Table:
    with _explained():
        recipe = replace(Recipe.of(_reader(given), reading, expected), long=None)
        warn(*recipe.notes, stacklevel=2)
        while True:
            seen = recipe.unread()
            try:
                blocks = [np.zeros((0, len(seen.columns))), *recipe.blocks(None, seen)]
                return Table(tuple(seen.columns), held=np.ascontiguousarray(np.concatenate(blocks)))
            except UnexpectedValue as unexpected:
                recipe = recipe.after(unexpected)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        # The options for files do not exist here.
        cause = re.sub(r"\. [A-Z][^.]*--read .*", ". Convert that column first.", str(error))
        raise InputError(f"Cannot read the table: {cause}") from None


def header(given: Any) -> Header:
    """Find the names of a table's columns, as `table` will."""
    with _explained():
        return _reader(given).header


def as_arrow(given: Any) -> pa.Table:
    """Give the Arrow table whose file would be read as `table` reads this."""
    with _explained():
        found, columns = _columns(given)
    fields = (
        pa.field(name, column.type, metadata=MIXED if position in found.mixed else None)
        for position, (name, column) in enumerate(zip(found.names, columns, strict=True))
    )
    return pa.table(columns, schema=pa.schema(fields))


def as_pandas(given: Any) -> Any:
    """Turn a table that has Arrow's interface, or a dictionary of one row, into a data frame.

    Anything else is left as it is.
    """
    if isinstance(given, Mapping) and not hasattr(given, "shape"):  # as a sparse matrix has
        return pd.DataFrame([list(given.values())], columns=list(given), dtype=object)
    if hasattr(type(given), "collect") and not is_arrow(given):
        raise InputError("The frame is lazy, and has no rows yet. Call collect() on it first.")
    if isinstance(given, pd.DataFrame) or not is_arrow(given) or is_column(given):
        return given
    try:
        source = pa.table(given)
    except pa.ArrowInvalid as error:  # as for Polars' whole numbers of 128 bits
        raise InputError(f"Arrow cannot take the frame: {error}. Cast that column.") from None
    columns = (
        pa.chunked_array(ordinary(chunk, field) for chunk in column.chunks or [pa.nulls(0)])
        for column, field in zip(source.columns, source.schema, strict=True)
    )
    return pa.table(list(columns), source.column_names).to_pandas(types_mapper=pd.ArrowDtype)


def is_arrow(given: Any) -> bool:
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def is_column(given: Any) -> bool:
    """Tell a series or an array of Arrow's interface from a table."""
    return len(given.shape) == 1 if hasattr(given, "shape") else hasattr(given, "type")


def _reader(given: Any) -> TypedReader:
    found, columns = _columns(given)
    return TypedReader(found, [0, len(columns[0])], partial(held, columns))


def _columns(given: Any) -> tuple[Header, list[pa.Array]]:
    given = as_pandas(given)
    if isinstance(given, np.ndarray) and given.dtype.names and given.ndim == 1:
        given = pd.DataFrame(given)
    if isinstance(given, pd.DataFrame):
        counted = list(given.columns) == list(range(given.shape[1]))
        mixed = frozenset(i for i, (_, column) in enumerate(given.items()) if _is_mixed(column))
        header = Header.tidied(given.columns, named=not counted, typed=True, mixed=mixed)
    elif np.ndim(given) == 2:
        # As objects, or pandas would round long whole numbers that stand beside a gap.
        given = pd.DataFrame(given, dtype=object if isinstance(given, list | tuple) else None)
        header = Header.lacking(given.shape[1])
    else:
        raise InputError("it is not rows × columns. Give a DataFrame or a matrix.")
    return header, [_arrow(column) for _, column in given.items()]


def _arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        values = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        values = pa.array(column.astype("string"), from_pandas=True)
        if isinstance(column.dtype, pd.CategoricalDtype):
            values = values.dictionary_encode()
    return ordinary(values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values)


def _is_mixed(column: pd.Series) -> bool:
    return bool(column.dtype == object and pd.api.types.infer_dtype(column) != "string")
