"""Read Parquet, in pieces of whole row groups."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from pipeline.data.parsing.formats import typed
from pipeline.data.parsing.formats.arrow_types import header_of, ordinary
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File


def opened(file: File, expected: Sequence[str]) -> TypedReader:
    with file.raw() as stream:
        parquet = _reader(stream)
        schema, metadata = parquet.schema_arrow, parquet.metadata
    header, fields = header_of(schema, expected)
    stored = [(n, schema.get_all_field_indices(n).index(i)) for i, n in enumerate(schema.names)]
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    slices = partial(_slices, file, [stored[field] for field in fields], sizes)
    return TypedReader(header, typed.cuts(sizes, len(fields)), slices)


def _reader(stream: Any) -> ParquetFile:
    # In nanoseconds, which are the default, an INT96 date after 2262 or before 1677 wraps around.
    return ParquetFile(
        stream, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _slices(
    file: File,
    fields: Sequence[tuple[str, int]],  # each name, and how many before it have the same
    sizes: Sequence[int],
    rows: range,
    positions: Sequence[int],
    size: int,
) -> Iterator[Sequence[pa.Array]]:
    groups, fields = typed.groups_in(rows, sizes), [fields[position] for position in positions]
    with file.raw() as stream:
        for batch in _reader(stream).iter_batches(size, groups, dict(fields), use_threads=False):
            places = (batch.schema.get_all_field_indices(name)[nth] for name, nth in fields)
            yield [ordinary(batch.column(place), batch.field(place)) for place in places]
