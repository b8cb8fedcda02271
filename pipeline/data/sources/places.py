"""Name the folders and the catalog in which a job looks for data."""

from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path

from pipeline.errors import InputError
from pipeline.system import storage
from pipeline.system.storage import Place

_Name = str | PathLike[str]


@dataclass(frozen=True)
class Places:
    """These are the places where a job looks for its data, and keeps what it has read."""

    cache: Place
    data: Place | None = None
    offline: bool = False
    catalog: Path | None = None

    @classmethod
    def named(cls, cache: _Name, data: _Name | None, offline: bool, own: _Name | None) -> "Places":
        if own and "://" in fspath(own):
            raise InputError("A catalog must be a local file. Copy it here, and give that path.")
        catalog = Path(own).expanduser().resolve() if own else None
        return cls(storage.place(cache), storage.place(data) if data else None, offline, catalog)
