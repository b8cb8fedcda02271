"""Read any file's columns, followed by those that the names of its folders hold."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.data.parsing.formats.reader import Batch, Header, Reader
from pipeline.data.sources.locate import File
from pipeline.data.sources.partitions import PartitionKey

_TYPES = {"whole": pa.int64(), "real": pa.float64()}


@dataclass(frozen=True)
class PartitionedReader:
    """This adds to another reader's columns those that the file's folders hold."""

    inner: Reader
    header: Header
    keys: Mapping[int, PartitionKey]  # by position

    def sample(self) -> Batch:
        return self._with_keys(self.inner.sample(), self.keys)

    def pieces(self) -> Sequence[Any]:
        return self.inner.pieces()

    def batches(self, piece: Any, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        own = {position: form for position, form in wanted.items() if position not in self.keys}
        for batch in self.inner.batches(piece, own):
            yield self._with_keys(batch, wanted.keys() & self.keys.keys())

    def _with_keys(self, batch: Batch, positions: Iterable[int]) -> Batch:
        added = {position: _repeated(self.keys[position], batch.rows) for position in positions}
        return replace(batch, columns={**batch.columns, **added})


def with_folders(inner: Reader, file: File, expected: Sequence[str]) -> Reader:
    """Add the file's keys, unless it holds those columns itself.

    A folder above where the search began counts only if its column is `expected`, so that a model
    of a whole table can predict one partition of it.
    """
    header = inner.header
    keys = {key.name: key for key in file.all_keys if words.find(expected, key.name) is not None}
    keys |= {key.name: key for key in file.keys}
    new = [key for key in keys.values() if words.find(header.names, key.name) is None]
    if not new:
        return inner
    names = (*header.names, *(key.name for key in new))
    wider = replace(header, names=names, added=header.added + len(new))
    return PartitionedReader(inner, wider, dict(enumerate(new, len(header.names))))


def _repeated(key: PartitionKey, rows: int) -> pa.Array:
    value = pa.scalar(key.value, pa.string()).cast(_TYPES.get(key.kind, pa.string()))
    column = pa.repeat(value, rows)
    return column.dictionary_encode() if key.kind == "level" else column
