"""Get a local copy of a URL or of a catalog's file, and download it only if need be."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from pipeline.data.cache.inventory import DOWNLOADS
from pipeline.data.sources import fingerprints
from pipeline.data.sources.catalog import Entry
from pipeline.data.sources.locate import File
from pipeline.data.sources.places import Places
from pipeline.errors import InputError, JobError
from pipeline.system import storage
from pipeline.system.redaction import shown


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
