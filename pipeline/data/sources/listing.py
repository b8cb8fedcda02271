"""Decide which of the files in a folder, or among a glob's matches, belong to the table."""

import glob
import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from fsspec import AbstractFileSystem

from pipeline.data import words
from pipeline.data.sources import delta_log, partitions
from pipeline.errors import InputError
from pipeline.system import console
from pipeline.system.redaction import shown

SUFFIXES = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], "libsvm"),
    **dict.fromkeys([".feather", ".arrow", ".arrows", ".ipc"], "feather"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".xlsx", ".xlsm"], "excel"),
    **{".arff": "arff", ".npy": "npy", ".zarr": "zarr", ".root": "root"},
}
_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4", ".xz", ".zip")
_ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_NOTES = (".crc", ".md", ".yaml", ".yml", ".bak", ".tmp", ".ini", ".db")
# Beside other tables, these more often describe them than add rows.
_DESCRIPTIONS = (".json", ".xlsx", ".xlsm")
# Where a log says which files are live, a listing also has replaced and uncommitted ones.
_LOGS = {
    delta_log.FOLDER: "a Delta Lake table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}


def kind_of(fs: AbstractFileSystem, path: str) -> str | None:
    """Say whether there is a file or a directory at a path, if anything."""
    try:  # unlike `exists`, this does not hide a refusal or a broken connection
        return str(fs.info(path)["type"])
    except (FileNotFoundError, NotADirectoryError):
        return None


def found(
    fs: AbstractFileSystem, path: str, kind: str | None, source: str
) -> tuple[str, list[str]]:
    """Return the folder where the search began, and the table's files in no order."""
    if kind == "file" or (kind and is_zarr(fs, path)):
        return posixpath.dirname(path), [path]
    if kind:
        root, paths = path.rstrip("/"), list(_walk(fs, path))
        if not paths:
            raise InputError(f"The folder {shown(source)} has no files. Give --data another.")
    else:
        root = "/".join(itertools.takewhile(lambda p: not glob.has_magic(p), path.split("/")))
        paths = list(_matches(fs, path, root)) if glob.has_magic(path) else []
    _refuse_logs(fs, root, paths)
    return root, _tables_in(paths, source)


def compression(path: str) -> str:
    last = PurePosixPath(path).suffix.lower()
    return last if last in _COMPRESSED else ""


def suffix(path: str) -> str:
    """Give the suffix that tells the format, which comes before that of a compression."""
    return PurePosixPath(path.lower().removesuffix(compression(path))).suffix


def is_zarr(fs: AbstractFileSystem, path: str) -> bool:
    return fs.isdir(path) and any(fs.isfile(f"{path}/{mark}") for mark in _ZARR_MARKS)


def is_hidden(name: str) -> bool:
    """Tell whether tools keep a file or folder of this name for themselves."""
    return name.startswith((".", "~$")) or (name.startswith("_") and not partitions.is_key(name))


def _walk(fs: AbstractFileSystem, folder: str) -> Iterator[str]:
    for entry in fs.ls(folder, detail=True):
        path = entry["name"].rstrip("/")
        if path != folder.rstrip("/") and not is_hidden(posixpath.basename(path)):
            if entry["type"] != "file" and fs.isdir(path) and not is_zarr(fs, path):
                yield from _walk(fs, path)
            elif entry["type"] != "file" or entry["size"]:
                yield path


def _matches(fs: AbstractFileSystem, pattern: str, root: str) -> Iterator[str]:
    """Match a glob against the files that there are.

    A hidden name counts only where the pattern spells out its start, as in a shell.
    """
    spelled = [part for part in pattern.removeprefix(root).split("/") if is_hidden(part)]
    taken: set[PurePosixPath] = set()
    for match in sorted(path.rstrip("/") for path in fs.glob(pattern)):
        hidden = filter(is_hidden, match.removeprefix(root).split("/"))
        asked = all(any(fnmatchcase(name, part) for part in spelled) for name in hidden)
        if asked and taken.isdisjoint(PurePosixPath(match).parents):
            taken.add(PurePosixPath(match))
            is_folder = fs.isdir(match) and not is_zarr(fs, match)
            yield from _walk(fs, match) if is_folder else [match]


def _refuse_logs(fs: AbstractFileSystem, root: str, paths: Sequence[str]) -> None:
    # The search may have begun in a partition, or in Iceberg's folder of data.
    while partitions.is_key(name := posixpath.basename(root)) or name == "data":
        root = posixpath.dirname(root)
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    for folder in sorted("" if f == "." else f for f in folders if f.startswith(root)):
        with suppress(PermissionError):  # access may be granted to a partition alone
            if layout := _logged(fs, folder):
                is_read = layout == _LOGS[delta_log.FOLDER]
                raise InputError(
                    f"{shown(folder)} is {layout}, whose folder also keeps replaced and deleted "
                    f"rows. {'Give --data just that folder.' if is_read else delta_log.EXPORT}"
                )


def _logged(fs: AbstractFileSystem, folder: str) -> str | None:
    inside = {posixpath.basename(p.rstrip("/")): p for p in fs.ls(folder, detail=False)}
    if "metadata" in inside and any(
        ".metadata.json" in path for path in fs.ls(inside["metadata"], detail=False)
    ):
        return "an Iceberg table"
    return next((layout for name, layout in _LOGS.items() if name in inside), None)


def _tables_in(paths: Sequence[str], source: str) -> list[str]:
    """Pick the tables. Beside files that are named as tables, the others are taken for notes."""
    named = [path for path in paths if suffix(path) in SUFFIXES]
    sure = [path for path in named if suffix(path) not in _DESCRIPTIONS]
    unnamed = [path for path in paths if suffix(path) not in (*SUFFIXES, *_NOTES)]
    bare = [path for path in unnamed if re.match(r"part-\d|\d+_\d+$", posixpath.basename(path))]
    sheets = [path for path in named if SUFFIXES[suffix(path)] == "excel"]
    tables = set(sure or bare or sheets or named or unnamed or paths)
    # part-2.json goes on from part-1.csv, where part-1.json would describe it.
    stems = set(map(_stem, tables))
    series = set(map(_unnumbered, stems))
    tables |= {p for p in named if _stem(p) not in stems and _unnumbered(_stem(p)) in series}
    if others := sorted(posixpath.basename(path) for path in paths if path not in tables):
        console.say(
            f"Skipped in {shown(source)}, as not named like a table: {words.listed(others)}"
        )
    return list(tables)


def _stem(path: str) -> str:
    folder, _, name = path.rpartition("/")
    return f"{folder}/{name.partition('.')[0]}"


def _unnumbered(stem: str) -> str:
    return re.sub(r"\d+", "0", posixpath.basename(stem))
