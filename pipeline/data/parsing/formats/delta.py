"""Read one Parquet file of a Delta Lake table, with the columns and the rows that its log gives."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from pipeline.data import words
from pipeline.data.parsing.formats import parquet
from pipeline.data.parsing.formats.reader import Header
from pipeline.data.parsing.formats.typed import Slices, TypedReader
from pipeline.data.sources.delta_log import LoggedRows
from pipeline.data.sources.locate import File


def opened(file: File, logged: LoggedRows) -> TypedReader:
    inner = parquet.opened(file, logged.stored_names)
    places = words.found(inner.header.names, list(map(words.tidy, logged.stored_names)))
    header = Header.tidied(logged.schema.names, typed=True)
    return TypedReader(header, inner.cuts, partial(_slices, inner.slices, logged, places))


def _slices(
    stored: Slices,
    logged: LoggedRows,
    places: Sequence[int | None],  # of each of the table's columns in the file
    rows: range,
    positions: Sequence[int],
    size: int,
) -> Iterator[Sequence[pa.Array]]:
    read = [place for position in positions if (place := places[position]) is not None] or [0]
    start, deleted = rows.start, np.frombuffer(logged.deleted, np.int64)
    for batch in stored(rows, read, size):
        count, found = len(batch[0]), dict[int | None, pa.Array](zip(read, batch, strict=True))
        columns = [_column(logged, p, found.get(places[p]), count) for p in positions]
        first, last = deleted.searchsorted([start, start + count])
        if first < last:
            kept = np.delete(np.arange(count), deleted[first:last] - start)
            columns = [column.take(kept) for column in columns]
        start += count
        yield columns


def _column(logged: LoggedRows, position: int, stored: pa.Array | None, rows: int) -> pa.Array:
    """Give a column the table's type. One that was added after the file has only gaps."""
    field = logged.schema.field(position)
    if field.name in logged.partition:
        return pa.repeat(pa.scalar(logged.partition[field.name], field.type), rows)
    if stored is None:
        return pa.nulls(rows, field.type)
    return stored if pa.types.is_nested(stored.type) else stored.cast(field.type, safe=False)
