"""List what the cache holds for each source, and remove what is no longer wanted."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from pipeline.data.cache import cached, shards
from pipeline.data.sources import fingerprints
from pipeline.errors import InputError
from pipeline.system import storage
from pipeline.system.lease import Lease
from pipeline.system.storage import Place

DOWNLOADS = "downloads"
_SOURCES, _SCRATCH = "sources", "scratch"
# Only what has such a name is ever removed, in case --cache-dir names some other folder.
_OURS = re.compile(
    rf"({cached.TABLES}|{fingerprints.FOLDER}|{_SOURCES}|{_SCRATCH})/[0-9a-f]{{32}}(?=/|$)"
    rf"|{DOWNLOADS}/[^/]+"
)


@dataclass(frozen=True)
class SourceRecord:
    """A record lists the parts of the cache that one source uses, and when it last did."""

    name: str
    address: str
    rows: int
    used: str
    parts: Sequence[str]  # paths inside the cache

    def days_unused(self) -> float:
        return (datetime.now(UTC) - datetime.fromisoformat(self.used)).total_seconds() / 86_400


@dataclass(frozen=True)
class CachedSource:
    """This is one source's part of the cache or, with no record, what no source needs."""

    record: SourceRecord | None
    files: int
    bytes: int


@contextmanager
def in_use(root: Place) -> Iterator[None]:
    """Hold the cache for a job. Any number of jobs share it, but none with a cleaning."""
    with ExitStack() as stack:
        with suppress(InputError):  # a cache may be mounted read-only
            stack.enter_context(Lease(root / cached.LOCKS / "cache", shared=True))
        yield


@contextmanager
def scratch(root: Place) -> Iterator[Place]:
    folder = root / _SCRATCH / secrets.token_hex(16)
    try:
        yield folder
    finally:
        storage.remove(folder)
        storage.prune(folder.parent)


def note(
    root: Place, key: object, name: str, address: str, rows: int, parts: Iterable[str]
) -> None:
    """Record the parts that a source uses now, which disowns its older contents."""
    own, now = f"{_SOURCES}/{cached.named(key)}", datetime.now(UTC).isoformat(timespec="seconds")
    record = SourceRecord(name, address, rows, now, [own, *dict.fromkeys(parts)])
    with suppress(InputError):
        storage.write(root / own, json.dumps(asdict(record)).encode(), durable=False)


def holdings(root: Place) -> list[CachedSource]:
    records, (files, sizes) = _records(root), _measured(root)
    listed: list[tuple[SourceRecord | None, Iterable[str]]] = [(r, r.parts) for r in records]
    if unowned := _unowned(files, records, []):
        listed.append((None, unowned))
    return [
        CachedSource(r, sum(files[p] for p in ps), sum(sizes[p] for p in ps)) for r, ps in listed
    ]


def clean(root: Place, unwanted: Callable[[SourceRecord], bool]) -> tuple[list[SourceRecord], int]:
    """Clean the cache, and return the sources that were removed and the bytes that were freed."""
    if not storage.exists(root):
        return [], 0
    refusal = f"A job (WHO) is using {root}. Clean it when that has ended."
    with Lease(root / cached.LOCKS / "cache", refusal):
        records, (files, sizes) = _records(root), _measured(root)
        removed = [record for record in records if unwanted(record)]
        parts = _unowned(files, [r for r in records if r not in removed], removed)
        for part in parts:
            storage.remove(root / part / shards.DESCRIPTION)  # first, in case this is cut short
            storage.remove(root / part)
    return removed, sum(sizes[part] for part in parts)


def _unowned(
    present: Iterable[str], kept: Sequence[SourceRecord], gone: Sequence[SourceRecord]
) -> list[str]:
    """List the parts that no source needs. A download with no record may be the user's own."""
    needed, freed = ({part for record in some for part in record.parts} for some in (kept, gone))
    return [p for p in present if p not in needed and (p in freed or not p.startswith(DOWNLOADS))]


def _records(root: Place) -> list[SourceRecord]:
    records = []
    for name, content in storage.read_all(root / _SOURCES).items():
        with suppress(ValueError, TypeError):  # its source's parts then count as unowned
            record = SourceRecord(**json.loads(content))
            records += [(record.days_unused(), record)] * (not name.startswith("."))
    return [record for _, record in sorted(records, key=lambda aged: aged[0])]


def _measured(root: Place) -> tuple[Counter[str], Counter[str]]:
    """Count the files and the bytes of each part."""
    files: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for folder in (cached.TABLES, fingerprints.FOLDER, _SOURCES, _SCRATCH, DOWNLOADS):
        for path, size in storage.sizes(root / folder).items():
            if part := _OURS.match(f"{folder}/{path}"):
                files[part[0]] += 1
                sizes[part[0]] += size
    return files, sizes
