"""Get a copy of a frame, a URL or a catalog's file, and download one only if need be."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import pandas as pd
import pyarrow as pa

from pipeline.data.cache.inventory import DOWNLOADS
from pipeline.data.parsing import frames
from pipeline.data.sources import fingerprints
from pipeline.data.sources.catalog import Entry
from pipeline.data.sources.locate import File
from pipeline.data.sources.places import Places
from pipeline.errors import InputError, JobError
from pipeline.system import storage
from pipeline.system.redaction import shown
from pipeline.system.storage import Place

FRAME = "a frame"
_FRAME_FILE, _FRAME_ROWS = "frame.arrow", 65_536


def of_frame(frame: Any, places: Places) -> list[File]:
    """Copy a frame into the cache as Arrow's files, which are then read as any others are.

    Each partition of a Dask frame is written by the worker that computes it.
    """
    folder = places.cache / DOWNLOADS
    if hasattr(frame, "map_partitions"):
        names = frame.map_partitions(_partition, folder, meta=("name", object)).compute().tolist()
    else:
        names = [_written(frame, folder)]
    paths = [folder / name / _FRAME_FILE for name in names]
    if not paths:
        raise InputError("The frame has no rows. Give Data another.")
    if not all(map(storage.exists, paths)):
        raise InputError(
            f"A worker cannot see the cache {places.cache}. Give cache_dir a place that every "
            "worker has."
        )
    return [File.at(path, FRAME) for path in paths]


def _partition(frame: Any, folder: Place) -> pd.Series:
    return pd.Series([_written(frame, folder)] if len(frame) else [], dtype=object)


def _written(frame: Any, folder: Place) -> str:
    """Write a frame into a folder that is named after its content, and give that name."""
    table, options = frames.as_arrow(frame), pa.ipc.IpcWriteOptions(compression="lz4")
    with storage.draft_of(folder / _FRAME_FILE) as draft:
        with pa.ipc.new_file(str(draft), table.schema, options=options) as writer:
            writer.write_table(table, _FRAME_ROWS)
        with draft.open("rb") as file:
            name = hashlib.file_digest(file, "sha256").hexdigest()[:32]
        # Another job may be reading an earlier copy, and would take a new one for a change.
        if storage.sizes(folder / name).get(_FRAME_FILE) != draft.stat().st_size:
            storage.write(folder / name / ".frame", b"", durable=False)  # to make the folder
            storage.publish(draft, folder / name / _FRAME_FILE)
    return name


def of_url(url: str, places: Places) -> File:
    """Copy a URL into the cache, since web servers seldom let a reader skip about."""
    folder = places.cache / DOWNLOADS / hashlib.sha256(url.encode()).hexdigest()[:16]
    copy = folder / (PurePosixPath(urlsplit(url).path).name.strip(".") or "table")
    present, note = storage.exists(copy), folder / ".version"
    if places.offline and not present:
        raise InputError(f"--offline forbids downloading {shown(url)}. Leave it out.")
    if places.offline:
        return File.at(copy, shown(url))
    from pipeline.data.sources import download  # Requests is slow to import

    advice = "Check the address, or fetch the file yourself and give its path."
    with _advised(shown(url), advice):
        if present and (held := storage.read(note)) and download.version(url) == held:
            return File.at(copy, shown(url))
    with storage.draft_of(copy) as draft:
        with _advised(shown(url), advice):
            version = download.download(url, None, draft)
        storage.remove(note)
        storage.publish(draft, copy)
    if version:
        storage.write(note, version)
    return File.at(copy, shown(url))


@contextmanager
def _advised(name: str, advice: str) -> Iterator[None]:
    """End the message of a download that fails with what the user can do instead."""
    try:
        yield
    except (InputError, JobError) as error:
        cause = shown(str(error)).split(". ")[0].rstrip(".")
        raise type(error)(f"The download of {name} failed: {cause}. {advice}") from None


def of_entry(entry: Entry, places: Places, check: Callable[[File], object]) -> File:
    """Find a catalog's file, or download it. A download is kept only if `check` accepts it."""
    downloaded = places.cache / DOWNLOADS / entry.file
    by_hand = places.data / entry.file if places.data else downloaded
    for file in (by_hand, downloaded):
        if storage.exists(file):
            return File.at(file, str(file))
    origin = f" from {entry.url}" if entry.url else ""
    advice = (
        f"Put the file{origin} at {by_hand}, or name its folder with --data-dir. "
        "To try the pipeline offline, use --data susy-synthetic."
    )
    if not entry.url:
        raise InputError(f"{entry.file} was not found, and has no download address. {advice}")
    if places.offline:
        raise InputError(f"{entry.file} was not found, and --offline forbids a download. {advice}")
    from pipeline.data.sources import download

    with storage.draft_of(downloaded) as draft:
        with _advised(entry.name, advice):
            download.download(entry.url, entry.sha256, draft)
            check(fingerprints.hashed(File.at(draft, entry.file)))
        storage.publish(draft, downloaded)
    return File.at(downloaded, str(downloaded))
