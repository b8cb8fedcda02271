"""The files that a path, folder, glob or URL stands for."""

import glob
import hashlib
import lzma
import re
import time
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from fsspec import AbstractFileSystem
from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from pipeline import console, retries, storage
from pipeline.data import words
from pipeline.errors import InputError, JobError
from pipeline.redaction import shown
from pipeline.storage import Place

SUFFIXES = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    **{".arff": "arff", ".npy": "npy", ".zarr": "zarr"},
}
_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_COMPRESSED = (*_ARROW_CODECS, ".xz", ".zip")
# What a file system tells of a file's version. A program can set back mtime, but not `created`,
# which is the time of the last change of any kind on a local one.
_VERSIONS = (
    *("ETag", "etag", "md5Hash", "generation", "CRC"),
    *("LastModified", "last_modified", "updated", "modify", "mtime"),
)
# A file could change again within one tick of the coarsest clocks, and keep its stamp.
SETTLING_SECONDS = 2.0
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")


@dataclass(frozen=True)
class File:
    fs: AbstractFileSystem
    path: str
    name: str  # for messages
    size: int
    is_zarr: bool
    stamp: str  # of all that its file system tells of its version
    settled: bool  # whether any later change will alter the stamp
    fingerprint: str = ""

    @classmethod
    def of(cls, fs: AbstractFileSystem, path: str, name: str) -> "File":
        facts = [fs.info(path)]
        if is_zarr := facts[0]["type"] != "file" and _is_zarr(fs, path):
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
        suffix = PurePosixPath(self.path).suffix.lower()
        return suffix if suffix in _COMPRESSED else ""

    @property
    def format(self) -> str | None:
        suffix = PurePosixPath(self.path.lower().removesuffix(self.compression)).suffix
        return "zarr" if self.is_zarr else SUFFIXES.get(suffix)

    def raw(self) -> Any:
        """Arrow reads a local file without the interpreter's lock."""
        local = isinstance(self.fs, LocalFileSystem)
        return pa.OSFile(self.path) if local else self.fs.open(self.path, "rb")

    @contextmanager
    def opened(self) -> Iterator[Any]:
        """The bytes, inflated if need be."""
        with ExitStack() as stack:
            stream = stack.enter_context(self.raw())
            if codec := _ARROW_CODECS.get(self.compression):
                stream = pa.CompressedInputStream(stream, codec)
            elif self.compression == ".xz":
                stream = stack.enter_context(lzma.open(stream))
            elif self.compression == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                inside = [n for n in archive.namelist() if not (n.endswith("/") or _is_hidden(n))]
                if len(inside) != 1:
                    raise InputError(
                        f"it holds {len(inside)} files. Unpack it, or choose among them with "
                        f"--data 'zip://*.csv::{self.name}'."
                    )
                stream = archive.open(inside[0])
            yield stack.enter_context(stream)


def files(source: str) -> list[File]:
    """In natural order, so that part-2 comes before part-10. Empty if there is nothing there."""

    def listed() -> list[File]:
        url, options = storage.address(source)
        fs, path = url_to_fs(url, **options) if "://" in source else _local(source)
        found = _found(fs, path, source)
        return [File.of(fs, each, shown(source if each == path else each)) for each in found]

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


def _found(fs: AbstractFileSystem, path: str, source: str) -> list[str]:
    try:  # unlike `exists`, this does not hide a refusal or a broken connection
        kind = fs.info(path)["type"]
    except (FileNotFoundError, NotADirectoryError):
        kind = None
    if kind == "file" or (kind and _is_zarr(fs, path)):
        return [path]
    if glob.has_magic(path) and not kind:
        matches = [match for match in fs.glob(path) if not _is_hidden(match.rpartition("/")[2])]
        found = [inner for match in matches for inner in _found(fs, match, match)]
    elif kind:
        found = _tables_in(list(_walk(fs, path)), source)
    else:
        return []
    return sorted(set(found), key=natural)


def _walk(fs: AbstractFileSystem, folder: str) -> Iterator[str]:
    for entry in fs.ls(folder, detail=True):
        path = entry["name"].rstrip("/")
        if path != folder.rstrip("/") and not _is_hidden(path.rpartition("/")[2]):
            if entry["type"] != "file" and fs.isdir(path) and not _is_zarr(fs, path):
                yield from _walk(fs, path)
            elif entry["type"] != "file" or entry["size"]:
                yield path


def _tables_in(paths: Sequence[str], source: str) -> list[str]:
    """Beside files that are named as tables, the others are taken for notes."""
    tables = {p for p in paths if SUFFIXES.keys() & PurePosixPath(p.lower()).suffixes[-2:]}
    if not paths:
        raise InputError(f"The folder {shown(source)} has no files. Give --data another.")
    if tables and (others := [PurePosixPath(path).name for path in paths if path not in tables]):
        console.say(
            f"Skipped in {shown(source)}, as not named like a table: {words.listed(others)}"
        )
    return list(tables or paths)


def _is_zarr(fs: AbstractFileSystem, path: str) -> bool:
    return fs.isdir(path) and any(fs.isfile(f"{path}/{mark}") for mark in _ZARR_MARKS)


def _is_hidden(path: str) -> bool:
    return any(part.startswith((".", "_")) for part in path.split("/"))


def natural(name: str) -> tuple[list[Any], str]:
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name
