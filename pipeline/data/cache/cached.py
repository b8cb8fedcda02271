"""Each file is ingested once, into an entry that is named after its content.

Every array has a name that nobody else writes, and an entry counts only once its description lists
them. So two runs cannot corrupt one entry. Its lock only spares the second the work.
"""

import hashlib
import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pipeline.data.cache.shards import DESCRIPTION, Shard
from pipeline.data.column import Column
from pipeline.data.table import Segment, Table
from pipeline.data.text.lexicon import Lexicon, StoredPage
from pipeline.errors import InputError
from pipeline.system import retries, storage
from pipeline.system.lease import Lease
from pipeline.system.storage import ZARR_MARK, Place

# Raise it when a file would be read differently, or `Column` or `Shard` gets other fields.
_VERSION = 12
TABLES, LOCKS = "tables", "locks"


@dataclass(frozen=True)
class EntryContents:
    """These are the arrays and columns of a cache entry, or of one piece of it."""

    shards: Sequence[Shard]
    columns: Sequence[Column]
    notes: Sequence[str] = ()
    empty_rows: int = 0

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def table(self) -> Table:
        long = tuple(position for position, column in enumerate(self.columns) if column.long)
        segments = (Segment.whole(shard, long) for shard in self.shards if shard.rows)
        return Table(tuple(self.columns), tuple(segments))


def named(key: object) -> str:
    return hashlib.sha256(repr((_VERSION, key)).encode()).hexdigest()[:32]


def opened(entry: Place) -> EntryContents | None:
    return _parsed(entry, entry / DESCRIPTION)


def filled(entry: Place, write: Callable[[], EntryContents]) -> EntryContents:
    """Open a cache entry, or else write it under its lock.

    Whole pieces outlast an interruption. A first attempt that is refused leaves none.
    """
    with Lease(entry.parent.parent / LOCKS / entry.name) as lease:
        if contents := opened(entry):
            return contents
        begun = storage.names(entry)
        try:
            contents = write()
        except InputError:
            lease.check()
            if not begun:
                storage.remove(entry)
            raise
        lease.check()
        for name in set(storage.names(entry)) - {shard.path.name for shard in contents.shards}:
            storage.remove(entry / name)
        storage.write(entry / DESCRIPTION, json.dumps(_as_json(contents)).encode(), durable=False)
    return contents


def piece(
    entry: Place, key: object, write: Callable[[Place], EntryContents], source: str
) -> EntryContents:
    """Give one array of an entry: as an earlier attempt left it, if whole, or else written now."""
    prefix = named(key)[:12]
    for name in (name for name in storage.names(entry) if name.startswith(prefix)):
        if contents := _parsed(entry, entry / name / ZARR_MARK):
            return contents

    def written() -> EntryContents:
        path = entry / f"{prefix}-{secrets.token_hex(4)}"
        try:
            return write(path)
        except Exception:
            storage.remove(path)
            raise

    contents = storage.attempt(entry, lambda: retries.retried(f"Ingesting {source}", written))
    contents.shards[0].describe(_as_json(contents))
    return contents


def _as_json(contents: EntryContents) -> dict[str, Any]:
    shards = [vars(shard) | {"path": shard.path.name} for shard in contents.shards]
    columns = [
        vars(c)
        | {"levels": None if c.levels is None else [*c.levels.items()]}
        | {"lexicon": c.lexicon and [vars(p) | {"path": p.name} for p in _stored_pages([c])]}
        for c in contents.columns
    ]
    return sealed(vars(contents) | {"shards": shards, "columns": columns})


def sealed(content: Any) -> dict[str, Any]:
    """Add a checksum to what is to be stored as JSON, so that damage to it shows."""
    checksum = hashlib.sha256(json.dumps(content).encode()).hexdigest()
    return {"content": content, "checksum": checksum}


def unsealed(file: Place) -> Any:
    """Read what was `sealed` in a file, or in an array's attributes. Give None if it is damaged."""
    stored = storage.read(file)
    with suppress(KeyError, TypeError, ValueError):
        found = json.loads(stored or b"")
        found = found["attributes"] if file.name == ZARR_MARK else found
        return found["content"] if found == sealed(found["content"]) else None
    return None


def _parsed(entry: Place, file: Place) -> EntryContents | None:
    """Read a description. Give None if it is damaged or an array is short, as after a crash."""
    if not (described := unsealed(file)):
        return None
    shards = [
        Shard(**s | {"path": entry / s["path"], "edges": tuple(s["edges"])})
        for s in described["shards"]
    ]
    columns = [_column(entry, each) for each in described["columns"]]
    sizes, contents = storage.sizes(entry), described | {"shards": shards, "columns": columns}
    is_whole = all(shard.is_among(sizes) for shard in shards) and all(
        sizes.get(page.name) == page.size for page in _stored_pages(columns)
    )
    return EntryContents(**contents) if is_whole else None


def _column(entry: Place, described: dict[str, Any]) -> Column:
    levels, lexicon = described["levels"], described["lexicon"]
    if lexicon is not None:
        pages = (p | {"path": entry / p["path"], "anchors": tuple(p["anchors"])} for p in lexicon)
        lexicon = Lexicon(tuple(StoredPage(**page) for page in pages))
    own = {"levels": None if levels is None else dict(levels), "lexicon": lexicon}
    return Column(**described | own)


def _stored_pages(columns: Sequence[Column]) -> list[StoredPage]:
    pages = (page for column in columns if column.lexicon for page in column.lexicon.pages)
    return [page for page in pages if isinstance(page, StoredPage)]
