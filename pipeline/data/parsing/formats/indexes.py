"""Find the row labels that pandas and Dask store among the columns of an Arrow schema."""

import re
from collections.abc import Sequence

import pyarrow as pa

from pipeline.data import words
from pipeline.data.parsing.formats.reader import Header

_UNNAMED = re.compile(r"__index_level_\d+__|__null_dask_index__")


def arranged(schema: pa.Schema, expected: Sequence[str]) -> tuple[Header, list[int]]:
    """Return the header, and the schema's field for each of its columns.

    An index is stored last, where it would be taken for the target, so it is moved first. One that
    was given no name has none here, unless a stored model has `expected` it as an input.
    """
    described, names = schema.pandas_metadata or {}, schema.names
    index = {name for name in described.get("index_columns", ()) if isinstance(name, str)}
    nameless = {c.get("field_name") for c in described.get("columns", ()) if c.get("name") is None}
    unnamed = {*filter(_UNNAMED.fullmatch, names), *(index & nameless)} - set(expected)
    fields = sorted(range(len(names)), key=lambda field: names[field] not in index)
    return Header(
        tuple("" if names[f] in unnamed else words.tidy(names[f]) for f in fields), typed=True
    ), fields
