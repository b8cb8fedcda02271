"""Copy columns from the input to the predictions as they are."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from pipeline.data import words
from pipeline.data.parsing import formats, guess, values
from pipeline.data.parsing.formats.reader import explained
from pipeline.data.parsing.matching import Expected, names_in
from pipeline.data.sources import fingerprints
from pipeline.data.sources.locate import File
from pipeline.data.sources.source import Origin
from pipeline.errors import InputError


class CarriedColumns:
    """This reads the kept columns from the files again, since the cache holds no text.

    Make it before they are first read. It refuses a file that changes from then on.
    """

    def __init__(self, origin: Origin, expected: Expected, wanted: Sequence[str]) -> None:
        if origin.synthetic:
            raise InputError("Generated data has no file to carry columns from. Leave out --keep.")
        self._origin, self._expected, self._wanted = origin, expected, list(wanted)
        self._contents = [_content(file) for file in origin.files]
        self._tables = self._read()
        self._held: pa.Table = next(self._tables)
        self.schema: pa.Schema = self._held.schema

    def take(self, rows: int) -> pa.Table:
        # It reads past the last row that is asked for, so that the last file's checks are made.
        while len(self._held) <= rows and (more := next(self._tables, None)) is not None:
            self._held = pa.concat_tables([self._held, more])
        if len(self._held) < rows:
            raise InputError(f"{self._origin.name} changed while it was read. Run again.")
        taken, self._held = self._held.slice(0, rows), self._held.slice(rows)
        return taken

    def _read(self) -> Iterator[pa.Table]:
        """Yield the kept columns: first an empty table, whose names and types the others get."""
        schema, known = None, [form.name for form in self._expected.forms]
        for file, content in zip(self._origin.files, self._contents, strict=True):
            with explained(file):
                reader = formats.opened(file, self._origin.reading, known)
                names = names_in(reader.header, self._expected)
                wanted = schema.names if schema else self._wanted
                found = (words.position(names, n, "--keep", reader.header.added) for n in wanted)
                places = list(dict.fromkeys(found))
                if not schema:
                    sample = reader.sample().columns
                    schema = pa.schema((names[p], _plain(sample[p].type)) for p in places)
                    yield schema.empty_table()
                _check(file, content)
                for batch in reader.batches(None, dict.fromkeys(places)):
                    file.check_unchanged()
                    yield pa.table([batch.columns[p] for p in places], schema.names).cast(schema)
                _check(file, content)


def _content(file: File) -> str | None:
    """Hash a file that could change and keep its stamp, as one that was written just now can."""
    return None if file.settled else fingerprints.hashed(file).fingerprint


def _check(file: File, content: str | None) -> None:
    file.check_unchanged()
    if _content(file) != content:
        raise InputError("it changed while it was being read. Run again when it is whole.")


def _plain(kind: pa.DataType) -> pa.DataType:
    kind = values.value_type(kind)
    if guess.by_type(kind) == "ignored":
        raise InputError(f"a column of {kind} cannot be carried. Leave it out of --keep.")
    plain = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
    return kind if plain and not pa.types.is_null(kind) else pa.string()
