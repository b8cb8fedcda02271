"""Hash source files with SHA-256, and remember each hash for as long as the file's stamp stays."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from pipeline.data.cache import cached
from pipeline.data.parsing.formats.reader import explained
from pipeline.data.sources.locate import File
from pipeline.data.sources.partitions import PartitionKey
from pipeline.errors import InputError
from pipeline.system import console, retries, storage
from pipeline.system.storage import Place

FOLDER = "fingerprints"
# Fewer bytes are as quickly read again as looked up. More take long enough to show progress.
_FEW_BYTES, _MANY_BYTES = 2**16, 2**28


def known(files: Sequence[File], root: Place) -> list[File]:
    """Give the files with their fingerprints. One record serves a whole folder of them.

    After the digest of a file's bytes come the keys of its folders, which may become columns,
    or else what its table's log says of it.
    """
    records: dict[Place, list[File]] = defaultdict(list)
    for file in files:
        records[root / FOLDER / record_of(file)].append(file)
    found = {file.path: file for each in records.items() for file in _remembered(*each)}
    return [_with_keys(found[file.path]) for file in files]


def record_of(file: File) -> str:
    return cached.named((file.fs.protocol, file.path.rpartition("/")[0]))


def joint(files: Sequence[File]) -> str:
    """Give the fingerprint of a table, which stays the same if its whole folder is moved."""
    prints = " ".join(file.fingerprint.partition(" ")[0] + _spelled(file.keys) for file in files)
    alone = len(files) == 1 and not files[0].keys
    return prints if alone else "sha256-of-files:" + hashlib.sha256(prints.encode()).hexdigest()


def _with_keys(file: File) -> File:
    added = f"+{file.logged.digest}" if file.logged else _spelled(file.all_keys + file.keys)
    return replace(file, fingerprint=file.fingerprint + added)


def _spelled(keys: Sequence[PartitionKey]) -> str:
    return "".join(" " + json.dumps([key.name, key.value, key.kind]) for key in keys)


def hashed(file: File, advance: console.Advance | None = None) -> File:
    def read() -> File:
        digest = hashlib.sha256()
        with explained(file):
            for path in sorted(file.fs.find(file.path)) if file.is_zarr else [file.path]:
                digest.update(path.removeprefix(file.path).encode())
                with file.fs.open(path, "rb") as stream:
                    while piece := stream.read(2**22):
                        digest.update(piece)
                        if advance:
                            advance(len(piece))
        file.check_unchanged()
        return replace(file, fingerprint="sha256:" + digest.hexdigest())

    return retries.retried(file.name, read)


def _remembered(record: Place, files: Sequence[File]) -> list[File]:
    earlier = cached.unsealed(record) or {}  # each file's fingerprint, by its name and stamp
    names = {file.path: file.path.rpartition("/")[2] for file in files}
    prints = {file.path: earlier.get(names[file.path], {}).get(file.stamp) for file in files}
    unread = sum(file.size for file in files if not prints[file.path])
    shown = partial(console.progress, "fingerprint", unread, "bytes")
    found: list[File] = []
    try:
        with shown() if unread > _MANY_BYTES else nullcontext() as advance:
            for file in files:
                old = prints[file.path]
                found.append(replace(file, fingerprint=old) if old else hashed(file, advance))
    finally:  # so that an interruption keeps the files that were read
        now = earlier | {names[f.path]: {f.stamp: f.fingerprint} for f in found if f.settled}
        if now != earlier and sum(file.size for file in files) > _FEW_BYTES:
            with suppress(InputError):  # a cache may be mounted read-only
                storage.write(record, json.dumps(cached.sealed(now)).encode(), durable=False)
    return found
