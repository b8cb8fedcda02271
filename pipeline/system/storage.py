"""Read and write on a disk or an object store, so that a file appears whole or not at all.

Passing faults are retried, and the others become messages that name the place.
"""

import errno
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem
from upath import UPath

from pipeline.errors import InputError
from pipeline.system import retries

Place: TypeAlias = Path | UPath
UNFINISHED = ".unfinished-"
ZARR_MARK = "zarr.json"
_DISK_THREADS = 16
_T = TypeVar("_T")
# The clients of object stores raise classes of their own.
_CLIENTS = ("botocore", "aiobotocore", "gcsfs", "google", "azure")


def address(url: str) -> tuple[str, dict[str, Any]]:
    """Split a URL into the address and the options to give fsspec."""
    # Other processes change the same folders, so no listing may be remembered.
    options: dict[str, Any] = {"use_listings_cache": False}
    # s3fs would take these for a part of the bucket's name, and repeat them in its error.
    if found := re.fullmatch(r"(s3a?://)([^/:]+):(.+?)@([^@/]*(?:/.*)?)", url):
        scheme, key, secret, rest = found.groups()
        return scheme + rest, options | {"key": unquote(key), "secret": unquote(secret)}
    if re.search(r"::s3a?://[^/:]+:.+@", url):
        raise InputError(
            "A chained address cannot carry S3 credentials. "
            "Give them as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return url, options


def place(given: str | os.PathLike[str]) -> Place:
    """Turn a user's path or URL into an absolute place, as workers may run in another folder."""
    text = os.fspath(given)
    if "://" not in text.removeprefix("file://"):
        try:
            return Path(text.removeprefix("file://")).expanduser().resolve()
        except RuntimeError as error:  # as for a container's user who has no home folder
            raise InputError(f"Cannot use {text}: {error} Choose another place.") from None
    url, options = address(text.rstrip("/"))
    if re.search(r"[*?\[]", url):  # fsspec would remove whatever else the pattern matches
        raise InputError(f"Cannot use {url}: it has *, ? or [. Choose a name without them.")
    try:
        remote: UPath = UPath(url, **options)
        system(remote)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot use {url}: {str(error).rstrip('.')}. For S3, install the s3 extra."
        ) from None
    return remote


def system(path: Place) -> tuple[AbstractFileSystem, str]:
    """Give a place's fsspec file system, and its name there."""
    if isinstance(path, Path):
        return LocalFileSystem(), path.absolute().as_posix()
    return path.fs, path.path.rstrip("/")


def is_local(path: Place) -> bool:
    return isinstance(path, Path)


def exists(path: Place) -> bool:
    return _on(path, lambda fs, name: fs.info(name), None) is not None


def is_folder(path: Place) -> bool:
    return _on(path, lambda fs, name: bool(fs.info(name)["type"] == "directory"), False)


def read(path: Place, span: range | None = None) -> bytes | None:
    """Read a file, or a span of its bytes. Return None if there is no such file."""
    ends = {"start": span.start, "end": span.stop} if span else {}
    return _on(path, lambda fs, name: bytes(fs.cat_file(name, **ends)), None)


def read_all(folder: Place) -> dict[str, bytes]:
    """Read every file under a folder, keyed by its path inside the folder."""

    def contents(fs: AbstractFileSystem, top: str) -> dict[str, bytes]:
        found = fs.find(top)
        parts = fs.cat_ranges(found, None, None, on_error="raise") if found else []
        if error := next((part for part in parts if isinstance(part, Exception)), None):
            raise error
        return {n.removeprefix(f"{top}/"): p for n, p in zip(found, parts, strict=True)}

    return _on(folder, contents, {})


def names(folder: Place) -> list[str]:
    """List the names in a folder, in order. A folder that does not exist is empty."""

    def listed(fs: AbstractFileSystem, top: str) -> list[str]:
        inside = (name.rstrip("/") for name in fs.ls(top, detail=False))
        return sorted(name.rpartition("/")[2] for name in inside if name != top)

    return _on(folder, listed, [])


def sizes(path: Place) -> dict[str, int]:
    """Give the bytes of every file under a folder, keyed by its path inside the folder."""

    def listed(fs: AbstractFileSystem, top: str) -> dict[str, int]:
        found = fs.find(top, detail=True).items()
        return {name.removeprefix(f"{top}/"): facts["size"] for name, facts in found}

    return _on(path, listed, {})


def write(path: Place, content: bytes, durable: bool = True) -> None:
    """Write a file whole or not at all. A `durable` one also survives a loss of power."""
    if not isinstance(path, Path):
        attempt(path, lambda: path.fs.pipe_file(path.path, content))
        return

    def renamed() -> None:
        draft = path.with_name(UNFINISHED + secrets.token_hex(8))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            if durable:
                _flush(draft)
            draft.replace(path)
        except FileNotFoundError:
            raise OSError(errno.EAGAIN, "its folder was removed") from None
        finally:
            with suppress(OSError):
                draft.unlink()

    attempt(path.parent, renamed)


def stream(path: Place) -> Any:
    """Open a large file for writing in place. Nobody may read it until another file names it."""
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("wb")


def remove(path: Place) -> None:
    """Remove a file, or a folder with all that is in it, if it exists."""

    def removed(fs: AbstractFileSystem, name: str) -> None:
        if isinstance(path, Path):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
            return
        fs.rm(name, recursive=True)
        # S3 deletes in bulk, and raises nothing for the keys that fail. A single delete does.
        for left in fs.find(name):
            try:
                fs.rm_file(left)
            except PermissionError as error:
                raise PermissionError(f"deleting {left} was refused ({error})") from None

    _on(path, removed, None)


def prune(folder: Place) -> None:
    """Remove a folder if it is empty. An object store has no empty folders."""
    if isinstance(folder, Path):
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def draft_of(path: Place) -> Iterator[Path]:
    """Give a local scratch path with the same name, to be filled and then published.

    Whatever is still there on the way out is removed.
    """
    beside = path.parent if isinstance(path, Path) else Path(tempfile.gettempdir())

    def made() -> Path:
        folder = beside / (UNFINISHED + secrets.token_hex(8))
        # Those who share a folder must be able to list it, and to clear up after a killed run.
        folder.mkdir(0o777 if is_local(path) else 0o700, parents=True)
        return folder

    folder = attempt(beside, made)
    try:
        yield folder / path.name
    except OSError as error:
        if retries.is_full(error):
            raise retries.refusal(beside, error) from None
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def publish(draft: Path, path: Place) -> None:
    """Put a file or a Zarr folder in the place of what is there. No reader finds a part of it."""
    files = [file for file in draft.rglob("*") if file.is_file()] if draft.is_dir() else [draft]
    if isinstance(path, Path):
        attempt(path, lambda: _rename(draft, files, path))
    elif draft.is_dir():
        # An object store has no rename. But without its mark, a Zarr folder does not open.
        remove(path / ZARR_MARK)
        remove(path)
        targets = {str(file): (path / file.relative_to(draft).as_posix()).path for file in files}
        del targets[str(draft / ZARR_MARK)]
        attempt(path, lambda: path.fs.put(list(targets), list(targets.values())))
        publish(draft / ZARR_MARK, path / ZARR_MARK)
    else:
        attempt(path, lambda: path.fs.put_file(str(draft), path.path))


def attempt(path: Place, action: Callable[[], _T]) -> _T:
    """Call `action` with retries, and turn a lasting fault into a message that names `path`."""
    try:
        return retries.retried(path, action)
    except Exception as error:
        if isinstance(error, OSError) or type(error).__module__.startswith(_CLIENTS):
            raise retries.refusal(path, error) from None
        raise


def _on(path: Place, action: Callable[[AbstractFileSystem, str], _T], absent: _T) -> _T:
    def tried() -> _T:
        try:
            return action(*system(path))
        except (FileNotFoundError, NotADirectoryError):
            return absent

    return attempt(path, tried)


def _rename(draft: Path, files: list[Path], path: Path) -> None:
    replaced = draft.with_name(draft.name + ".replaced")
    # A store is many small files, and a disk serves several in the time that it takes for one.
    with ThreadPoolExecutor(_DISK_THREADS) as pool:
        list(pool.map(_flush, files))
        if path.is_dir():
            path.rename(replaced)
        try:
            draft.replace(path)
        except BaseException:
            if replaced.exists() and not path.exists():
                replaced.rename(path)
            raise
        folders = [] if replaced.is_symlink() else [folder for folder, *_ in os.walk(replaced)]
        for depth in sorted({folder.count(os.sep) for folder in folders}, reverse=True):
            level = [folder for folder in folders if folder.count(os.sep) == depth]
            list(pool.map(partial(shutil.rmtree, ignore_errors=True), level))


def _flush(file: Path) -> None:
    with file.open("rb+") as opened:
        os.fsync(opened.fileno())
