"""Read JSON lines, an object for each row. Arrow parses a chunk if it can, and Python if not."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pipeline.data import words
from pipeline.data.column import Form
from pipeline.data.parsing.formats.lines import Chunk, Lines
from pipeline.data.parsing.formats.reader import UNREAD, Batch, Header, check_width
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_ADVICE = "Write one object a line, as pandas' to_json(orient='records', lines=True) does."
# Numbers stay text, so that they keep every digit.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


@dataclass(frozen=True)
class JsonLines:
    lines: Lines
    header: Header
    schema: pa.Schema

    @classmethod
    def opened(cls, file: File, reading: Reading) -> "JsonLines":
        """Scan the whole file, since only that tells which keys there are, and what they hold."""
        lines, seen = Lines(file, reading.encoding), defaultdict(set)
        # Writers leave out the keys of gaps, so the fullest row tells the order best.
        fullest = max([[], *map(list, _objects(_start(lines)))], key=len)
        for chunk in lines.chunks(None):
            for name, column in _columns(chunk)[1].items():
                seen[name].add(column.type)
            check_width(len(seen))
        names = dict.fromkeys([*fullest[:-1], *(n for n in seen if [n] != fullest[-1:]), *seen])
        schema = pa.schema((name, _common(seen[name])) for name in names)
        if set(schema.types) == {UNREAD}:
            raise InputError(f"its values are all lists or objects. {_ADVICE}")
        return cls(lines, Header(tuple(map(words.tidy, names)), typed=True), schema)

    def sample(self) -> Batch:
        return self._batch(_start(self.lines), range(len(self.schema)))

    def pieces(self) -> Sequence[range | None]:
        return self.lines.pieces()

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        return (self._batch(chunk, wanted) for chunk in self.lines.chunks(piece))

    def _batch(self, chunk: Chunk, positions: Iterable[int]) -> Batch:
        rows, found = _columns(chunk)

        def column(field: pa.Field) -> pa.Array:
            if field.type == UNREAD or field.name not in found:
                return pa.nulls(rows, field.type)
            return found[field.name].cast(field.type, safe=False)

        return Batch(rows, {p: column(self.schema[p]) for p in positions}, partial(_place, chunk))


def _start(lines: Lines) -> Chunk:
    return Chunk("".join(lines.first()), lambda: 0)


def _common(kinds: set[pa.DataType]) -> pa.DataType:
    kinds = kinds - {pa.null()}
    if any(map(pa.types.is_nested, kinds)):
        return UNREAD
    if kinds == {pa.int64(), pa.float64()}:
        return pa.float64()
    return kinds.pop() if len(kinds) == 1 else pa.string()


def _columns(chunk: Chunk) -> tuple[int, dict[str, pa.Array]]:
    """Return the number of rows, and the values of each key."""
    with suppress(pa.ArrowInvalid):
        table = _quickly(chunk.text)
        found = {
            n: c.combine_chunks() for n, c in zip(table.column_names, table.columns, strict=True)
        }
        if not any(map(_may_be_rounded, found.values())):
            return len(table), found
    rows = list(_objects(chunk))
    names = dict.fromkeys(name for row in rows for name in row)
    check_width(len(names))
    return len(rows), {name: _texts([row.get(name) for row in rows]) for name in names}


def _quickly(text: str) -> pa.Table:
    data = text.encode()
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    table = pyarrow.json.read_json(pa.py_buffer(data), options)
    # Arrow takes some dates for timestamps. As text they are read like those of any other file.
    if dated := [(f.name, pa.string()) for f in table.schema if pa.types.is_timestamp(f.type)]:
        as_text = pyarrow.json.ParseOptions(explicit_schema=pa.schema(dated))
        return pyarrow.json.read_json(pa.py_buffer(data), options, as_text)
    return table


def _may_be_rounded(column: pa.Array) -> bool:
    return bool(column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53)


def _objects(chunk: Chunk) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(chunk.text.split("\n"), 1):
        if line.strip():
            row = None
            with suppress(ValueError, RecursionError):
                row = _DECODER.decode(line)
            if not isinstance(row, dict):
                raise InputError(f"line {chunk.before() + number} is not a JSON object. {_ADVICE}")
            yield row


def _texts(values: Sequence[Any]) -> pa.Array:
    if any(isinstance(value, list | dict) for value in values):
        return pa.nulls(len(values), UNREAD)
    return pa.array([json.dumps(v) if isinstance(v, bool) else v for v in values], pa.string())


def _place(chunk: Chunk, row: int) -> str:
    lines = enumerate(chunk.text.split("\n"), chunk.before() + 1)
    return f"line {[number for number, line in lines if line.strip()][row]}"
