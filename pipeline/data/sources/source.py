"""Resolve what --data names to its files, and ingest them as a table."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from pipeline.data.cache import cached, ingest, inventory
from pipeline.data.cache.cached import EntryContents
from pipeline.data.cache.ingest import Ingest, IngestedTable, Spread, here
from pipeline.data.cache.inventory import DOWNLOADS
from pipeline.data.column import Form
from pipeline.data.judging.settling import NamedColumns
from pipeline.data.parsing.matching import Expected
from pipeline.data.sources import catalog, copies, fingerprints, locate, synthetic
from pipeline.data.sources.catalog import Entry
from pipeline.data.sources.locate import File
from pipeline.data.sources.places import Places
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.settings import Data, Reading
from pipeline.settings.workflow import is_frame
from pipeline.system import storage
from pipeline.system.redaction import shown
from pipeline.system.storage import Place

_SYNTHETIC_BYTES_PER_ROW = 80
_FRAME = "frame:"  # starts the address of one
_WEB = ("http://", "https://")


@dataclass(frozen=True)
class Origin:
    """An origin says where rows come from. Generated ones have no files."""

    name: str
    files: Sequence[File]
    reading: Reading
    entry: Entry | None = None
    address: str = ""
    rows: int = 0  # to generate

    @property
    def fingerprint(self) -> str:
        if self.synthetic:
            return synthetic.fingerprint(self.name, self.rows)
        return fingerprints.joint(self.files)

    @property
    def version(self) -> int | None:
        """The version of a Delta Lake table."""
        return self.files[0].logged.version if self.files and self.files[0].logged else None

    @property
    def is_download(self) -> bool:
        return self.address.startswith((*_WEB, _FRAME)) or bool(self.entry and self.entry.url)

    @property
    def synthetic(self) -> bool:
        return self.entry is not None and self.entry.layout == "generated"


@dataclass(frozen=True)
class Source:
    """A source is the data of a workflow, known by its fingerprint and not yet ingested."""

    origin: Origin
    test: Origin | None
    cache: Place
    data: Data

    @classmethod
    def of(cls, data: Data, places: Places) -> "Source":
        def known(source: object, rows: int | None = None) -> Origin:
            origin = located(source, data.reading, places)
            files = fingerprints.known(origin.files, places.cache)
            return replace(origin, files=files, rows=origin.rows and (rows or origin.rows))

        origin = known(data.source, data.rows)
        test = None if data.test_data is None else known(data.test_data)
        if test and test.fingerprint == origin.fingerprint:
            raise InputError(
                "test_data has the same rows as the training data. Give it other rows."
            )
        return cls(origin, test, places.cache, data)

    @property
    def fingerprint(self) -> str:
        return " ".join(origin.fingerprint for origin in (self.origin, self.test) if origin)

    def with_defaults(self, data: Data) -> Data:
        """Take the catalog's target unless one is given, and the catalog's task for it."""
        entry = self.origin.entry
        if entry is None or data.target not in (None, entry.target):
            return data
        return replace(
            data, target=entry.target, task=entry.task if data.task == "auto" else data.task
        )

    def loaded(self, spread: Spread = here, earlier: Sequence[Form] = ()) -> "LoadedSource":
        """Ingest the data. `earlier` are the columns of the stored learners that will go on."""
        read, data = self._cached(self.origin, spread, None), self.with_defaults(self.data)

        def reread(forms: tuple[Form, ...]) -> Table:
            expected = replace(Expected.like(read.table.columns, "the data", False), forms=forms)
            return self._cached(self.origin, spread, expected).table

        named = NamedColumns.of(read.table, data)
        table, ignored = named.spelled(read.table, reread, earlier)
        table, notes, test = named.judged(table), [*read.notes, *ignored], None
        if self.test:
            expected = Expected.like(table.columns, "the training data", others_allowed=True)
            tested = self._cached(self.test, spread, expected)
            test = tested.table
            notes += [f"test_data: {note}" for note in tested.notes if note not in notes]
        return LoadedSource(table, notes, test)

    def loaded_as(self, expected: Expected, spread: Spread = here) -> "LoadedSource":
        """Ingest the data with the columns of a stored fit, in their order."""
        read, *tested = (self._cached(o, spread, expected) for o in (self.origin, self.test) if o)
        for each in (read, *tested):
            if not each.table.rows:
                raise InputError("The data has no rows below its header. Give --data new rows.")
            if each.table.names != [form.name for form in expected.forms]:
                raise InputError(
                    f"Generated rows lack the columns of {expected.owner}. Give --data a file."
                )
        notes = [f"test_data: {n}" for each in tested for n in each.notes if n not in read.notes]
        columns = tuple(column.discreet(read.table.rows) for column in read.table.columns)
        table = replace(read.table, columns=columns)
        return LoadedSource(table, [*read.notes, *notes], tested[0].table if tested else None)

    def _cached(self, origin: Origin, spread: Spread, expected: Expected | None) -> IngestedTable:
        read, root = ingested(origin, self.cache, spread, expected), self.cache
        parts = [f"{cached.TABLES}/{name}" for name in read.entries]
        downloads = storage.system(root / DOWNLOADS)[1] + "/"
        for file in origin.files:
            parts.append(f"{fingerprints.FOLDER}/{fingerprints.record_of(file)}")
            if origin.is_download and file.path.startswith(downloads):
                parts.append(f"{DOWNLOADS}/{file.path.removeprefix(downloads).partition('/')[0]}")
        key = origin.address, origin.rows, origin.reading, bool(expected)
        inventory.note(root, key, origin.name, origin.address, read.table.rows, parts)
        return read


@dataclass(frozen=True)
class LoadedSource:
    """This is a source once ingested: its table, notes on the reading, and any test table."""

    table: Table
    notes: Sequence[str] = ()
    test: Table | None = None


def located(source: object, reading: Reading, places: Places) -> Origin:
    if is_frame(source):
        parts = copies.of_frame(source, places)
        address = _FRAME + cached.named([file.path for file in parts])[:16]
        return Origin(copies.FRAME, parts, reading, address=address)
    entries, name = catalog.entries(places.catalog), str(source)
    choices = f"Give --data a file, folder, glob or URL, or one of: {', '.join(entries)}."
    if not source:
        raise InputError(f"This workflow has no data of its own. {choices}")
    if entry := entries.get(name):
        reading = reading.over(entry.reading)
        if entry.layout == "generated":
            return Origin(name, (), reading, entry, name, entry.rows)
        if not entry.path:
            reading = replace(reading, header=False)
            origin = Origin(name, (), reading, entry, name)
            # Ingest checks the shape, which is the only check for a file with no known hash.
            file = copies.of_entry(
                entry, places, lambda new: ingested(replace(origin, files=[new]), places.cache)
            )
            return replace(origin, files=[file])
    path = entry.path if entry else name
    files = [copies.of_url(path, places)] if path.startswith(_WEB) else locate.files(path)
    if not files:
        raise InputError(f"{shown(path)!r} is neither a file nor a catalog name. {choices}")
    address = shown(path) if "://" in path else str(Path(path).expanduser().absolute())
    name = name if entry else PurePosixPath(shown(path)).name
    return Origin(name, files, reading, entry, address)


def ingested(
    origin: Origin, folder: Place, spread: Spread = here, expected: Expected | None = None
) -> IngestedTable:
    if origin.synthetic:
        return _generated(origin.name, origin.rows, folder)
    entry = origin.entry
    check = partial(_check_shape, entry) if entry and entry.rows else None
    read = Ingest(folder, origin.reading, spread, check).files(origin.files, expected)
    if not read.table.rows and not (expected and expected.targets):
        raise InputError(
            f"{origin.name} has no rows below its header. Check that it was saved whole."
        )
    if entry and entry.columns and not expected:
        named = zip(read.table.columns, entry.columns, strict=True)
        columns = tuple(replace(column, name=name) for column, name in named)
        return replace(read, table=replace(read.table, columns=columns))
    return read


def _check_shape(entry: Entry, file: File, contents: EntryContents) -> None:
    rows, width = contents.rows, len(contents.columns)
    if (rows, width) != (entry.rows, entry.inputs + 1):
        raise InputError(
            f"{file.name} has {rows:,} rows and {width} columns, but {entry.name} has "
            f"{entry.rows:,} and {entry.inputs + 1}. Replace it with a whole copy."
        )


def _generated(name: str, rows: int, folder: Place) -> IngestedTable:
    if isinstance(folder, Path):
        disk = shutil.disk_usage(next(p for p in (folder, *folder.parents) if p.exists()))
        if (needed := rows * _SYNTHETIC_BYTES_PER_ROW) > disk.total:
            raise InputError(
                f"{rows:,} synthetic rows need {needed / 1e9:,.2f} GB, more than the disk of "
                f"{folder} holds. Lower rows, or choose another --cache-dir."
            )
    return ingest.generated(name, rows, folder)
