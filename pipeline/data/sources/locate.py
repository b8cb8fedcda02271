"""List the files that a path, folder, glob or URL stands for."""

import hashlib
import lzma
import re
import time
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from pipeline.data.sources import delta_log, listing, partitions
from pipeline.data.sources.delta_log import LoggedRows
from pipeline.data.sources.partitions import PartitionKey
from pipeline.errors import InputError, JobError
from pipeline.system import retries, storage
from pipeline.system.redaction import shown
from pipeline.system.storage import Place

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
# What a file system tells of a file's version. A program can set back mtime, but not `created`,
# which is the time of the last change of any kind on a local one.
_VERSIONS = (
    *("ETag", "etag", "md5Hash", "generation", "CRC"),
    *("LastModified", "last_modified", "updated", "modify", "mtime"),
)
# A file could change again within one tick of the coarsest clocks, and keep its stamp.
SETTLING_SECONDS = 2.0


@dataclass(frozen=True)
class File:
    """This is one file of a table, or one Zarr store, as it was when it was listed."""

    fs: AbstractFileSystem
    path: str
    name: str  # for messages
    size: int
    is_zarr: bool
    stamp: str  # of all that its file system tells of its version
    settled: bool  # whether any later change will alter the stamp
    fingerprint: str = ""
    keys: tuple[PartitionKey, ...] = ()  # in the names of its folders, below where the search began
    logged: LoggedRows | None = None  # if it belongs to a Delta Lake table

    @classmethod
    def of(cls, fs: AbstractFileSystem, path: str, name: str) -> "File":
        facts = [fs.info(path)]
        if is_zarr := facts[0]["type"] != "file" and listing.is_zarr(fs, path):
            facts = [each for _, each in sorted(fs.find(path, detail=True).items())]
        keys = ("name", "size", "ino", "created", *_VERSIONS)
        told = repr([[each.get(key) for key in keys] for each in facts])
        settled = all(any(each.get(key) for key in _VERSIONS) for each in facts)
        if isinstance(fs, LocalFileSystem):
            changed = max(max(each["mtime"], each["created"]) for each in facts)
            settled = abs(time.time() - changed) >= SETTLING_SECONDS
        size, stamp = sum(each["size"] for each in facts), hashlib.sha256(told.encode()).hexdigest()
        return cls(fs, path, name, size, is_zarr, stamp[:32], settled)

    @classmethod
    def at(cls, place: Place, name: str) -> "File":
        return storage.attempt(place, lambda: cls.of(*storage.system(place), name))

    def check_unchanged(self) -> None:
        now = retries.retried(self.name, lambda: File.of(self.fs, self.path, self.name))
        if now.stamp != self.stamp:
            raise InputError(
                f"{self.name} changed while it was being read. Run again when it is whole."
            )

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    @property
    def compression(self) -> str:
        return listing.compression(self.path)

    @property
    def format(self) -> str | None:
        return "zarr" if self.is_zarr else listing.SUFFIXES.get(listing.suffix(self.path))

    @property
    def all_keys(self) -> tuple[PartitionKey, ...]:
        """Give the keys of every folder in the file's path, each judged by this one value."""
        return partitions.keys([self.path])[0]

    def raw(self) -> Any:
        """Open the bytes as stored. Arrow reads a local file without the interpreter's lock."""
        local = isinstance(self.fs, LocalFileSystem)
        return pa.OSFile(self.path) if local else self.fs.open(self.path, "rb")

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """Open the file's bytes, inflated if need be."""
        with ExitStack() as stack:
            stream = stack.enter_context(self.raw())
            if codec := _ARROW_CODECS.get(self.compression):
                stream = pa.CompressedInputStream(stream, codec)
            elif self.compression == ".xz":
                stream = stack.enter_context(lzma.open(stream))
            elif self.compression == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                names = (name for name in archive.namelist() if not name.endswith("/"))
                inside = [n for n in names if not any(map(listing.is_hidden, n.split("/")))]
                if len(inside) != 1:
                    raise InputError(
                        f"it holds {len(inside)} files. Unpack it, or choose among them with "
                        f"--data 'zip://*.csv::{self.name}'."
                    )
                stream = archive.open(inside[0])
            yield stack.enter_context(stream)


def files(source: str) -> list[File]:
    """List the files there, if any, in natural order, so that part-2 comes before part-10."""

    def listed() -> list[File]:
        url, options = storage.address(source)
        fs, path = url_to_fs(url, **options) if "://" in source else _local(source)
        kind = listing.kind_of(fs, path)
        if kind != "file" and (live := delta_log.live_files(fs, path, source)):
            return [replace(File.of(fs, n, shown(n)), logged=rows) for n, rows in live.items()]
        root, found = listing.found(fs, path, kind, source)
        found = sorted(found, key=natural)
        keys = partitions.keys([each.removeprefix(root) for each in found])
        return [
            replace(File.of(fs, each, shown(source if each == path else each)), keys=own)
            for each, own in zip(found, keys, strict=True)
        ]

    try:
        return retries.retried(source, listed)
    except (InputError, JobError):
        raise
    except Exception as error:  # each file system raises its own
        raise InputError(
            f"Cannot open {shown(source)}: {shown(str(error)).rstrip('.')}. "
            "Check the address and your access to it."
        ) from None


def _local(source: str) -> tuple[AbstractFileSystem, str]:
    return LocalFileSystem(), Path(source).expanduser().absolute().as_posix()


def natural(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
