"""Make plain what pandas, Polars and Dask write into Arrow: their row labels and special types."""

import json
import re
from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from pipeline.data.parsing.formats.reader import Header

# The metadata of a field of text, some of which a frame gave as numbers.
MIXED = {b"pipeline": b"mixed"}
_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def header_of(schema: pa.Schema, expected: Sequence[str]) -> tuple[Header, list[int]]:
    """Return the header, and the schema's field for each of its columns.

    An index is stored last, where it would be taken for the target, so it is moved first. One that
    was given no name has none here, unless a stored model has `expected` it as an input.
    """
    described, names = schema.pandas_metadata or {}, schema.names
    index = {name for name in described.get("index_columns", ()) if isinstance(name, str)}
    nameless = {c.get("field_name") for c in described.get("columns", ()) if c.get("name") is None}
    unnamed = {*filter(_UNNAMED.fullmatch, names), *(index & nameless)} - set(expected)
    fields = sorted(range(len(names)), key=lambda field: names[field] not in index)
    shown = ("" if names[field] in unnamed else names[field] for field in fields)
    mixed = (place for place, field in enumerate(fields) if schema.field(field).metadata == MIXED)
    return Header.tidied(shown, typed=True, mixed=frozenset(mixed)), fields


def ordinary(column: pa.Array, field: pa.Field | None = None) -> pa.Array:
    """Give the same values in an ordinary type. Intervals become categories such as `(0, 5]`.

    The `field` describes an extension type that this process has not registered with Arrow.
    """
    kind, described = column.type, (field and field.metadata) or {}
    if types.is_dictionary(kind):
        levels = ordinary(column.dictionary, field)
        if types.is_dictionary(levels.type):
            return levels.take(column.indices)
        return pa.DictionaryArray.from_arrays(column.indices, levels)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "pandas.interval":
            return _intervals(column.storage, kind.closed)
        return ordinary(column.storage)
    if described.get(b"ARROW:extension:name") == b"pandas.interval":
        return _intervals(column, json.loads(described[b"ARROW:extension:metadata"])["closed"])
    if types.is_run_end_encoded(kind):
        return ordinary(pc.run_end_decode(column))
    return column.cast(_VIEWS[kind]) if kind in _VIEWS else column


def _intervals(ends: pa.Array, closed: str) -> pa.Array:
    pairs = list(zip(*(end.to_pylist() for end in ends.flatten()), strict=True))
    distinct = [pair for pair in set(pairs) if None not in pair]
    intervals = pd.IntervalIndex.from_tuples(distinct, closed)
    texts = dict(zip(distinct, map(str, intervals), strict=True))
    return pa.array(map(texts.get, pairs), pa.string()).dictionary_encode()
