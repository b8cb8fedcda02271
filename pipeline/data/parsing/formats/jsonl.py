"""Read JSON with an object for each row. Arrow parses a chunk if it can, and Python if not.

Arrow is always told the keys. Left to find them, it would fill a column for each before any count.
"""

import json
import re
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
from pipeline.data.column import MAX_COLUMNS, Form
from pipeline.data.parsing.formats.json_objects import (
    ADVICE,
    JsonObjects,
    RealNumeral,
    WholeNumeral,
)
from pipeline.data.parsing.formats.lines import Chunk, Lines
from pipeline.data.parsing.formats.reader import UNREAD, Batch, Header
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_SAMPLE_ROWS = 4096
_BATCH_CELLS = 2**23
_TOO_MANY_KEYS = f"its objects have too many different keys. Keep at most {MAX_COLUMNS:,}."
_START = re.compile(r'\s*\[?\s*\{\s*"[^"]*"\s*:')
_KINDS = {RealNumeral: "real", str: "text", bool: "boolean", list: "nested", dict: "nested"}


@dataclass(frozen=True)
class JsonReader:
    """This reads JSON objects as rows, with a column for each key that any of them has."""

    objects: JsonObjects
    header: Header
    schema: pa.Schema

    @classmethod
    def opened(cls, file: File, reading: Reading, expected: Sequence[str]) -> "JsonReader":
        """Scan the whole file, since only that tells which keys there are, and what they hold."""
        objects = JsonObjects.of(Lines(file, reading.encoding)).without_metadata(expected)
        seen: dict[str, set[str]] = defaultdict(set)
        fullest: list[str] = []
        for chunk in objects.chunks(None):
            for part in _parts(chunk, len(seen), first=_SAMPLE_ROWS * (not seen)):
                if not _has_nothing_new(part.text, _schema(seen, seen)):
                    for row in objects.parsed(part):
                        for name, value in row.items():
                            seen[name].add(_kind(value))
                        if len(seen) > MAX_COLUMNS:
                            raise InputError(_TOO_MANY_KEYS)
                        fullest = list(row) if len(row) > len(fullest) else fullest
        # Writers leave out the keys of gaps, so the fullest row tells the order best.
        names = dict.fromkeys([*fullest[:-1], *(n for n in seen if [n] != fullest[-1:]), *seen])
        _refuse_respelled(fullest, list(names))
        schema = _schema(names, seen)
        if set(schema.types) == {UNREAD}:
            raise InputError(f"its values are all lists or objects. {ADVICE}")
        mixed = frozenset(i for i, name in enumerate(names) if seen[name] - {"text", "gap"})
        notes = (f"Skipped line {objects.skip}, whose keys no row has.",) * bool(objects.skip)
        header = Header.tidied(names, notes=notes, typed=True, mixed=mixed, omits_gaps=True)
        return cls(objects, header, schema)

    def sample(self) -> Batch:
        chunk = next(chunk for chunk in self.objects.chunks(None) if chunk.text.strip())
        part = next(_parts(chunk, len(self.schema), first=_SAMPLE_ROWS))
        return self._batch(part, range(len(self.schema)))

    def pieces(self) -> Sequence[range | None]:
        return self.objects.pieces()

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        for chunk in self.objects.chunks(piece):
            yield from (self._batch(part, wanted) for part in _parts(chunk, len(self.schema)))

    def _batch(self, chunk: Chunk, positions: Iterable[int]) -> Batch:
        fields = {position: self.schema[position] for position in positions}
        plain = pa.schema(field for field in fields.values() if field.type != UNREAD)
        if (table := _quickly(chunk.text, plain, others="ignore")) is not None:
            count, found = len(table), {name: table[name].combine_chunks() for name in plain.names}
        else:
            rows = list(self.objects.parsed(chunk))
            count, found = len(rows), {field.name: _slowly(rows, field) for field in plain}
        columns = {p: found.get(f.name, pa.nulls(count, UNREAD)) for p, f in fields.items()}
        return Batch(count, columns, partial(self.objects.place, chunk))


def looks_so(file: File, reading: Reading) -> bool:
    """Tell whether a file that is not named as JSON starts with an object."""
    return bool(_START.match("".join(Lines(file, reading.encoding).first()[:3])))


def _refuse_respelled(fullest: Sequence[str], names: Sequence[str]) -> None:
    """Refuse `Size` in some objects where others have `size`, unless most keys are rare anyway."""
    usual = {words.key(words.tidy(name)): name for name in fullest}
    for name in sorted(set(names) - set(fullest)) if 2 * len(fullest) >= len(names) else ():
        if other := usual.get(words.key(words.tidy(name))):
            raise InputError(
                f"some objects have the key {other!r}, and others {name!r}. "
                "Spell them alike, or if they differ in meaning, give one object both."
            )


def _parts(chunk: Chunk, width: int, first: int = 0) -> Iterator[Chunk]:
    """Cut a chunk into parts of a bounded number of cells. The first has at most `first` rows."""
    most, rest, done = _BATCH_CELLS // max(1, width), chunk.text, 0
    while rest:
        size = min(most, first) if first and not done else most
        after = rest.split("\n", size)[-1] if rest.count("\n") > size else ""
        yield Chunk(rest[: len(rest) - len(after)], partial(_lines_before, chunk, done))
        rest, done = after, done + size


def _lines_before(chunk: Chunk, more: int) -> int:
    return chunk.before() + more


def _kind(value: Any) -> str:
    if type(value) is not WholeNumeral:
        return _KINDS.get(type(value), "gap")
    size = abs(float(value))
    return "whole" if size < 2**53 else "long" if size < 2**63 else "huge"


def _schema(names: Iterable[str], seen: Mapping[str, set[str]]) -> pa.Schema:
    return pa.schema((name, _common(seen[name] - {"gap"})) for name in names)


def _common(kinds: set[str]) -> pa.DataType:
    if "nested" in kinds:
        return UNREAD
    if kinds and kinds <= {"whole", "long"}:
        return pa.int64()
    if kinds and kinds <= {"whole", "real"}:
        return pa.float64()
    return pa.bool_() if kinds == {"boolean"} else pa.string()


def _has_nothing_new(text: str, schema: pa.Schema) -> bool:
    """Tell whether these rows have only the known keys, with values of the known types."""
    plain = pa.schema(field for field in schema if field.type != UNREAD)
    if len(plain) == len(schema):
        return _quickly(text, plain, others="error") is not None
    with suppress(ValueError, TypeError, RecursionError):
        keys = set[str]().union(*map(json.loads, filter(str.strip, text.split("\n"))))
        return keys <= set(schema.names) and _quickly(text, plain, others="ignore") is not None
    return False


def _quickly(text: str, schema: pa.Schema, others: str) -> pa.Table | None:
    """Parse these keys with Arrow, or give None if a value does not fit or may be rounded."""
    data = text.encode()
    with suppress(pa.ArrowInvalid):
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
        )
        if schema and not any(map(_may_be_rounded, table.columns)):
            return table
    return None


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    return bool(column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**53)


def _slowly(rows: Sequence[Mapping[str, Any]], field: pa.Field) -> pa.Array:
    values = (row.get(field.name) for row in rows)
    texts = [json.dumps(value) if isinstance(value, bool) else value for value in values]
    return pa.array(texts, pa.string()).cast(field.type)
