"""Read Feather, which is Arrow's IPC file, and Arrow's IPC stream, in pieces of whole batches."""

import itertools
import threading
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from pipeline.data.parsing.formats import typed
from pipeline.data.parsing.formats.arrow_types import header_of, ordinary
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File
from pipeline.errors import InputError

_OPENING = threading.Lock()


def opened(file: File, expected: Sequence[str]) -> TypedReader:
    with file.raw() as stream:
        header, fields = header_of(_reader(stream, []).schema, expected)
        source = _reader(stream, [0])
        sizes = [len(batch) for batch in _batches(source, 0)]
    whole = isinstance(source, pa.ipc.RecordBatchStreamReader)  # it cannot be entered midway
    cuts = [0, sum(sizes)] if whole else typed.cuts(sizes, len(fields))
    return TypedReader(header, cuts, partial(_slices, file, fields, sizes))


def _reader(stream: Any, fields: Sequence[int]) -> Any:
    """Open a reader of these fields, or of all if none is given."""
    stream.seek(0)
    mark = stream.read(6)
    if mark.startswith(b"FEA1"):
        raise InputError("it is Feather of version 1. Save it again as version 2, or as Parquet.")
    stream.seek(0)
    options = pa.ipc.IpcReadOptions(included_fields=list(fields), use_threads=False)
    open_ = pa.ipc.open_file if mark == b"ARROW1" else pa.ipc.open_stream
    with _OPENING:
        try:
            return open_(stream, options=options)
        except TypeError:
            # Once pandas has registered its intervals with Arrow, it fails on a dictionary of them.
            intervals = pa.array(pd.arrays.IntervalArray.from_breaks([0, 1])).type
            pa.unregister_extension_type(intervals.extension_name)
            try:
                stream.seek(0)
                return open_(stream, options=options)
            finally:
                pa.register_extension_type(intervals)


def _batches(source: Any, first: int) -> Iterator[pa.RecordBatch]:
    if isinstance(source, pa.ipc.RecordBatchStreamReader):
        return itertools.islice(source, first, None)
    return map(source.get_batch, range(first, source.num_record_batches))


def _slices(
    file: File,
    fields: Sequence[int],
    sizes: Sequence[int],
    rows: range,
    positions: Sequence[int],
    size: int,
) -> Iterator[Sequence[pa.Array]]:
    numbers = typed.groups_in(rows, sizes)
    places = {field: place for place, field in enumerate(sorted(fields[p] for p in positions))}
    with file.raw() as stream:
        batches = _batches(_reader(stream, list(places)), numbers[0])
        for batch in itertools.islice(batches, len(numbers)):
            batch.validate(full=True)  # Arrow trusts the offsets in a file, damaged or not
            read = list(map(ordinary, batch.columns, batch.schema))
            columns = [read[places[fields[position]]] for position in positions]
            for start in range(0, len(batch), size):
                yield [column.slice(start, size) for column in columns]
