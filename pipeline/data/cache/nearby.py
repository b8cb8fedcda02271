"""Keep chunks from an object store on this host's disk, so that it fetches each of them once.

A user's processes share one temporary folder, and the last to be done with it removes it.
A chunk never changes under its name, so a copy cannot be out of date.
"""

import atexit
import fcntl
import hashlib
import os
import shutil
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_OPENING = threading.Lock()


@dataclass(frozen=True)
class _Folder:
    """This is the folder of copies, as one process holds it open."""

    path: Path
    descriptor: int  # with a shared lock, which says that this process uses the folder
    reserve: int  # the bytes of the disk that stay free


def read(name: str) -> bytes | None:
    """Give this host's copy of a chunk, if it has one. The caller checks that it is whole."""
    with suppress(OSError):
        return _file(name).read_bytes()
    return None


def keep(name: str, content: memoryview) -> None:
    """Keep a copy, if there is room. Nothing is evicted, since passes go round the table."""
    with suppress(OSError):
        file = _file(name)
        if shutil.disk_usage(file.parent).free - len(content) >= _folder().reserve:
            draft = file.with_suffix(f".{threading.get_native_id()}")
            draft.write_bytes(content)
            draft.replace(file)


@atexit.register
def release() -> None:
    """Be done with the copies, and remove them unless another process still uses them."""
    with _OPENING:
        if not _folder.cache_info().currsize:
            return
        folder = _folder()
        _folder.cache_clear()
        with suppress(OSError):
            fcntl.flock(folder.descriptor, fcntl.LOCK_UN)
            fcntl.flock(folder.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder.path)
        os.close(folder.descriptor)


def _file(name: str) -> Path:
    with _OPENING:
        return _folder().path / hashlib.sha256(name.encode()).hexdigest()[:32]


def scratch_folder() -> str:
    """Name the folder for large temporary files. It is not /tmp, which is often in memory."""
    return os.environ.get("PIPELINE_SCRATCH_DIR", os.environ.get("TMPDIR", "/var/tmp"))


@cache
def _folder() -> _Folder:
    parent = scratch_folder()
    path = Path(parent, f"pipeline-rows-{os.getuid()}")
    if not parent:
        raise FileNotFoundError("copies are turned off")
    path.mkdir(0o700, exist_ok=True)
    if path.lstat().st_uid != os.getuid():
        raise PermissionError("another user could put other rows there")
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return _Folder(path, descriptor, shutil.disk_usage(path).free // 2)
    except OSError:  # another process is removing it
        os.close(descriptor)
        raise
