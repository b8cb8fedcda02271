"""Parse files into one table in the cache. Large and many files are shared among the workers."""

import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import PurePath
from typing import Any

from pipeline.data import table, words
from pipeline.data.cache import cached, shards
from pipeline.data.cache.cached import EntryContents
from pipeline.data.column import Column, Form, declaration
from pipeline.data.parsing import formats
from pipeline.data.parsing.formats import reader
from pipeline.data.parsing.formats.reader import CutInQuotes, attempted, explained
from pipeline.data.parsing.matching import Expected
from pipeline.data.parsing.recipe import Recipe, RoundedIntegers, UnexpectedValue
from pipeline.data.sources import synthetic
from pipeline.data.sources.locate import File
from pipeline.data.table import Table
from pipeline.data.text.lexicon import PAGE_BYTES
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Reading
from pipeline.system import console
from pipeline.system.console import Advance
from pipeline.system.storage import Place

# Like `map`: the results in order, wherever they are made. The work reads the file, among others.
Spread = Callable[[Callable[[Any], Any], Sequence[Any], File], Iterable[Any]]


def here(function: Callable[[Any], Any], items: Sequence[Any], _: File) -> Iterable[Any]:
    return map(function, items)


@dataclass(frozen=True)
class IngestedTable:
    """This is a table in the cache, with the entries that hold it and notes on its reading."""

    table: Table
    entries: Sequence[str]  # their names in the cache
    notes: Sequence[str] = ()


def generated(name: str, rows: int, folder: Place) -> IngestedTable:
    def write(path: Place) -> EntryContents:
        columns = synthetic.columns(name)
        with console.progress("generate synthetic data", rows) as advance:
            blocks = _counted(synthetic.blocks(name, rows), advance)
            return EntryContents([shards.write(path, blocks, len(columns))], columns)

    entry = folder / cached.TABLES / cached.named(synthetic.fingerprint(name, rows))
    contents = cached.opened(entry) or cached.filled(
        entry, lambda: cached.piece(entry, 0, write, name)
    )
    return IngestedTable(contents.table(), [entry.name])


@dataclass(frozen=True)
class Ingest:
    """An ingest parses files into the cache in `folder`, unless they are there already."""

    folder: Place
    reading: Reading
    spread: Spread = here
    check: Callable[[File, EntryContents], None] | None = None  # before a file's entry is kept

    def files(self, files: Sequence[File], expected: Expected | None = None) -> IngestedTable:
        """Ingest each file as its own entry, so that a growing folder costs only its new files."""
        scouted: list[tuple[Place, EntryContents]] = []
        sparse = {self.reading.format or file.format for file in files} == {"libsvm"}
        if expected is None and len(files) > 1 and sparse:
            scouted = self._entries(files, None)
            expected = _all_columns([contents for _, contents in scouted])
        if expected is None:
            parts = self._entries(files[:1], None)
            expected = Expected.like(parts[0][1].columns, "the first file", others_allowed=False)
            parts += self._entries(files[1:], expected)
            if revised := _with_declared(expected, [contents for _, contents in parts]):
                scouted, parts = parts, self._entries(files, revised)
        else:
            parts = self._entries(files, expected)
        notes = list(dict.fromkeys(note for _, contents in parts for note in contents.notes))
        if empty := sum(contents.empty_rows for _, contents in parts):
            notes.append(
                f"Rows skipped, as they are notes or have separators but no values: {empty:,}."
            )
        whole = table.joined([contents.table() for _, contents in parts])
        return IngestedTable(whole, [entry.name for entry, _ in scouted + parts], notes)

    def _entries(
        self, files: Sequence[File], expected: Expected | None
    ) -> list[tuple[Place, EntryContents]]:
        # Rows that are read only once have no fingerprint.
        keys = ((f.fingerprint or f.stamp, f.format, self.reading, expected) for f in files)
        entries = [self.folder / cached.TABLES / cached.named(key) for key in keys]
        found = {entry: contents for entry in entries if (contents := cached.opened(entry))}
        if new := {e: file for e, file in zip(entries, files, strict=True) if e not in found}:
            first, *more = new.values()
            label = f"{len(new):,} files" if more else PurePath(first.name).name
            with console.progress(f"ingest {label}", None) as advance:
                found |= self._fill_all(new, expected, advance)
        return [(entry, found[entry]) for entry in entries]

    def _fill_all(
        self, new: dict[Place, File], expected: Expected | None, advance: Advance
    ) -> dict[Place, EntryContents]:
        whole = {e: f for e, f in new.items() if f.compression or f.size <= reader.PIECE_BYTES}
        total, done = max(1, sum(file.size for file in new.values())), {}
        if len(whole) > 1 and sum(file.size for file in whole.values()) > reader.PIECE_BYTES // 4:
            alone = partial(replace(self, spread=here)._fill, expected, None, 0)
            made = self.spread(alone, list(whole.items()), next(iter(whole.values())))
            for entry, contents in zip(whole, made, strict=True):
                done[entry] = contents
                advance(contents.rows, new[entry].size / total)
        for entry, file in new.items():
            if entry not in done:
                done[entry] = self._fill(expected, advance, file.size / total, (entry, file))
        return done

    def _fill(
        self,
        expected: Expected | None,
        advance: Advance | None,
        share: float,
        job: tuple[Place, File],
    ) -> EntryContents:
        entry, file = job
        names = [form.name for form in expected.forms] if expected else []

        def write() -> EntryContents:
            opened = attempted(file, lambda: formats.opened(file, self.reading, names))
            recipe = attempted(file, lambda: Recipe.of(opened, self.reading, expected))
            pieces = _Pieces(entry, file, recipe, first=expected is None)
            contents = pieces.written(self.spread, advance, share)
            file.check_unchanged()
            if self.check:
                self.check(file, contents)
            return contents

        return cached.filled(entry, write)


@dataclass(frozen=True)
class _Pieces:
    """This writes a file's pieces into its entry, and starts again if a guess proves wrong."""

    entry: Place
    file: File
    recipe: Recipe
    first: bool  # of the table's files
    round: int = 0  # how often the file has had to start again

    def written(self, spread: Spread, advance: Advance | None, share: float) -> EntryContents:
        pieces, current = attempted(self.file, self.recipe.reader.pieces), self
        for round_ in itertools.count(1):
            try:
                parts = list(current._parts(pieces, spread, advance, share / len(pieces)))
                break
            except (UnexpectedValue, RoundedIntegers) as unexpected:
                recipe = attempted(self.file, partial(current.recipe.after, unexpected))
                current = replace(current, recipe=recipe, round=round_)
            except CutInQuotes:
                pieces = [None]
        columns = [reduce(operator.add, c) for c in zip(*(p.columns for p in parts), strict=True)]
        for position in current.recipe.long or ():
            columns[position] = replace(columns[position], long=True)
        arrays, empty = [part.shards[0] for part in parts], sum(part.empty_rows for part in parts)
        return EntryContents(arrays, columns, _notes(current.recipe), empty)

    def _parts(
        self, pieces: Sequence[Any], spread: Spread, advance: Advance | None, share: float
    ) -> Iterator[EntryContents]:
        if len(pieces) == 1:
            parts: Iterable[EntryContents] = [self._piece(advance, (0, None))]
        else:
            parts = spread(partial(self._piece, None), list(enumerate(pieces)), self.file)
        for part in parts:
            if advance:
                advance(part.rows * (len(pieces) > 1), share)
            yield part

    def _piece(self, advance: Advance | None, numbered: tuple[int, Any]) -> EntryContents:
        number, piece = numbered

        def write(path: Place) -> EntryContents:
            seen = self.recipe.unread()

            def blocks() -> Iterator[HostArray]:
                with explained(self.file):  # not around the writing, whose faults are not its own
                    yield from self.recipe.blocks(piece, seen)

            read = _counted(_spilling(blocks(), seen.columns, path), advance)
            shard = shards.write(path, read, self.recipe.width, self.first and not number)
            return EntryContents([shard], seen.columns, empty_rows=seen.empty_rows)

        # With the stamp, pieces of a file that changed under an interrupted run are not used.
        return cached.piece(self.entry, (self.file.stamp, self.round, piece), write, self.file.name)


def _all_columns(scouted: Sequence[EntryContents]) -> Expected:
    """Unite the columns of LIBSVM files, each of which names only the features that it uses."""
    forms: dict[str, Form] = {c.name: c.form for contents in scouted for c in contents.columns}
    order = sorted(forms, key=lambda name: (forms[name].role, name == "label", len(name), name))
    return Expected(tuple(forms[name] for name in order), "the other files")


def _with_declared(expected: Expected, parts: Sequence[EntryContents]) -> Expected | None:
    """Give new forms, if plain text was read without the levels that another file declares."""
    forms = list(expected.forms)
    for i, form in enumerate(forms):
        columns = [part.columns[i] for part in parts if part.columns[i].text]
        levels = declaration(column.declared for column in columns)
        plain = any(not column.as_declared and column.levels != {} for column in columns)
        if levels is not None and plain and not (form.as_declared and form.declared == levels):
            forms[i] = replace(form, kind="cased", declared=levels)
    return None if tuple(forms) == expected.forms else replace(expected, forms=tuple(forms))


def _notes(recipe: Recipe) -> list[str]:
    header = recipe.reader.header
    notes = [*header.notes, *recipe.notes]
    if not header.named and recipe.reading.header is None:
        notes.append("No header was found, so the columns go by their order.")
    unasked = [f for f in recipe.forms if f.role == "coordinate" and not f.stated]
    if names := [form.name for form in unasked if form.kind != "ignored"]:
        notes.append(
            f"Left out as coordinates, unless the target, inputs or groups name them: "
            f"{words.listed(names)}. To use one, add --read numbers=, categories= or dates=NAME."
        )
    return notes


def _spilling(
    blocks: Iterable[HostArray], columns: list[Column], path: Place
) -> Iterator[HostArray]:
    """Pass the blocks on, and move the texts that their columns gather to files beside them."""
    worded = [position for position, column in enumerate(columns) if column.worded]
    for block in blocks:
        yield block
        for position in worded:
            columns[position] = columns[position].spilled(path, position, PAGE_BYTES)
    for position in worded:
        columns[position] = columns[position].spilled(path, position)


def _counted(blocks: Iterable[HostArray], advance: Advance | None) -> Iterator[HostArray]:
    for block in blocks:
        yield block
        if advance:
            advance(len(block))
