"""The result store: one Zarr 3 tree for a run, which opens only when it is whole."""

import hashlib
import json
import secrets
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import xarray as xr
import zarr
from zarr.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from pipeline import storage
from pipeline.errors import InputError
from pipeline.storage import ZARR_MARK, Place

FORMAT = "random-feature-pipeline"
FORMAT_VERSION = 1
# A store or a part of one, by the paths inside it. Zarr probes a store many times for each small
# array, so it is made and opened in memory.
Files = dict[str, bytes]


def fresh_path(workflow: str) -> Path:
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    return Path("results", f"{workflow}-{stamp}-{secrets.token_hex(2)}.zarr")


def check_replaceable(path: Place) -> None:
    """Refuse a place that holds anything but one of our stores."""
    is_empty = isinstance(path, Path) and path.is_dir() and not storage.names(path)
    if storage.exists(path) and not is_empty and not is_marked(path, FORMAT):
        raise InputError(
            f"{path} exists and is not a result store, so it is never replaced. "
            "Choose another --out."
        )


def encoded(groups: Mapping[str, xr.Dataset]) -> Files:
    """Without the root."""
    held: dict[str, Any] = {}
    xr.DataTree.from_dict(groups).to_zarr(MemoryStore(held), zarr_format=3, consolidated=False)
    return {name: content.to_bytes() for name, content in held.items() if name != ZARR_MARK}


def completed(attributes: Mapping[str, Any], groups: Files) -> Files:
    marks = {"format": FORMAT, "format_version": FORMAT_VERSION, "complete": True}
    held = _buffers({name: content for name, content in groups.items() if name.endswith(ZARR_MARK)})
    root = {**marks, **attributes, "checksum": _checksum(groups)}
    zarr.create_group(MemoryStore(held), zarr_format=3, attributes=root)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(MemoryStore(held), zarr_format=3)
    return groups | {ZARR_MARK: held[ZARR_MARK].to_bytes()}


def opened(files: Files) -> xr.DataTree:
    held = {ZARR_MARK: b'{"zarr_format": 3, "node_type": "group"}'} | files
    for name in [name for name in held if name.endswith(ZARR_MARK)]:
        node = json.loads(held[name])
        # Metadata of Zarr 2 may name a pickle as an array's codec.
        node.pop("consolidated_metadata", None)
        if node["zarr_format"] != 3:
            raise ValueError(name)
        held[name] = json.dumps(node).encode()
    memory: Any = MemoryStore(_buffers(held))
    return xr.open_datatree(memory, engine="zarr", zarr_format=3, consolidated=False).load()


def read(path: Place, setting: str, exact: bool = False) -> xr.DataTree:
    """With `exact`, every file must be as the run wrote it."""
    root, files = checked_attributes(path, setting), storage.read_all(path)
    with suppress(OSError, ValueError, KeyError, TypeError, RuntimeError):
        if not exact or _checksum(files) == root["checksum"]:
            return opened(files)
    raise _damage(path, setting)


def checked_attributes(path: Place, setting: str) -> dict[str, Any]:
    """Of a finished store, in a format that this release reads."""
    root = attributes(path)
    if root.get("format") != FORMAT:
        unfinished = storage.exists(progress_folder(path))
        what = "is unfinished: its run was cut short, or is still going" if unfinished else None
        raise InputError(
            f"{path} {what or 'is not a result store'}. Give {setting} a finished run's --out."
        )
    version = root.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer release, and this one reads up to "
            f"{FORMAT_VERSION}. Upgrade this package."
        )
    if not (version and root.get("complete") and {"data", "settings"} <= root.keys()):
        raise _damage(path, setting)
    return root


def attributes(path: Place) -> dict[str, Any]:
    """Of the root. Empty if it is no Zarr group."""
    content = storage.read(path / ZARR_MARK)
    try:
        return dict(json.loads(content or b"")["attributes"])
    except (ValueError, KeyError, TypeError):
        return {}


def is_marked(path: Place, mark: str) -> bool:
    return attributes(path).get("format") == mark


def progress_folder(path: Place) -> Place:
    """Beside the store, which must not exist until it is whole."""
    return path.with_name(f"{path.name}.progress")


def _damage(path: Place, setting: str) -> InputError:
    cure = "Add --overwrite to run again" if setting == "--out" else f"Give {setting} a whole copy"
    return InputError(f"{path} is damaged or unfinished. {cure}.")


def _checksum(files: Files) -> str:
    """Zarr reads a lost chunk as its fill value. Hidden files are those that a desktop leaves."""
    digest = hashlib.sha256()
    for name in sorted(files):
        if "/" in name and "/." not in name:
            digest.update(name.encode() + hashlib.sha256(files[name]).digest())
    return digest.hexdigest()


def _buffers(files: Files) -> dict[str, Any]:
    return {name: Buffer.from_bytes(content) for name, content in files.items()}
