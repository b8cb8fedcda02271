"""The result store: one Zarr 3 tree for a run, which opens only when it is whole."""

import hashlib
import json
import re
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

from pipeline.errors import InputError
from pipeline.store import schema
from pipeline.store.migrations import stores
from pipeline.store.schema import FORMAT
from pipeline.system import storage
from pipeline.system.storage import ZARR_MARK, Place

# A store or a part of one, by the paths inside it. Zarr probes a store many times for each small
# array, so it is made and opened in memory.
Files = dict[str, bytes]
# The metadata and the chunks below the root. A desktop or a user may leave other files among them.
_ZARR_FILE = re.compile(r"[^/]+(/[^./][^/]*)*/(zarr\.json|c(/\d+)*)")
_CONSOLIDATED = "consolidated_metadata"


def fresh_path(workflow: str) -> Path:
    stamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    return Path("results", f"{workflow}-{stamp}-{secrets.token_hex(2)}.zarr")


def check_outside_stores(path: Place) -> None:
    """Refuse to write inside any store, which would then fail its checksum."""
    for folder in path.parents:
        try:
            inside = is_marked(folder, FORMAT)
        except InputError:  # a user's rights may end below this folder
            return
        if inside:
            raise InputError(f"{path} is inside the store {folder}. Give --out a place beside it.")


def check_replaceable(path: Place) -> None:
    """Refuse a place that holds anything but one of our stores."""
    check_outside_stores(path)
    is_empty = isinstance(path, Path) and path.is_dir() and not storage.names(path)
    if storage.exists(path) and not is_empty and not is_marked(path, FORMAT):
        raise InputError(
            f"{path} exists and is not a result store, so it is never replaced. "
            "Choose another --out."
        )


def encoded(groups: Mapping[str, xr.Dataset]) -> Files:
    """Encode groups as the files of a store, without those of its root."""
    held: dict[str, Any] = {}
    xr.DataTree.from_dict(groups).to_zarr(MemoryStore(held), zarr_format=3, consolidated=False)
    return {name: content.to_bytes() for name, content in held.items() if name != ZARR_MARK}


def completed(attributes: Mapping[str, Any], groups: Files) -> Files:
    marks = {"format": FORMAT, "format_version": schema.VERSION, "complete": True}
    held = _buffers({name: content for name, content in groups.items() if name.endswith(ZARR_MARK)})
    zarr.create_group(MemoryStore(held), zarr_format=3, attributes={**marks, **attributes})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(MemoryStore(held), zarr_format=3)
    node = json.loads(held[ZARR_MARK].to_bytes())
    node["attributes"]["checksum"] = _checksum(node, _groups_checksum(groups))
    return groups | {ZARR_MARK: json.dumps(node, indent=2).encode()}


def opened(files: Files) -> xr.DataTree:
    held = {ZARR_MARK: b'{"zarr_format": 3, "node_type": "group"}'} | files
    for name in [name for name in held if name.endswith(ZARR_MARK)]:
        node = json.loads(held[name])
        # Metadata of Zarr 2 may name a pickle as an array's codec.
        node.pop(_CONSOLIDATED, None)
        if node["zarr_format"] != 3:
            raise ValueError(name)
        held[name] = json.dumps(node).encode()
    memory: Any = MemoryStore(_buffers(held))
    return xr.open_datatree(memory, engine="zarr", zarr_format=3, consolidated=False).load()


def read(path: Place, setting: str) -> xr.DataTree:
    """Open a whole store, in the current format. `setting` is what named it, for messages."""
    _check_format(path, setting)
    found = storage.read_all(path)
    groups = {name: content for name, content in found.items() if _ZARR_FILE.fullmatch(name)}
    with suppress(OSError, ValueError, KeyError, TypeError, RuntimeError):
        if _is_whole(json.loads(found[ZARR_MARK]), groups):
            return stores.upgraded(opened(groups | {ZARR_MARK: found[ZARR_MARK]}))
    raise _damage(path, setting)


def _check_format(path: Place, setting: str) -> None:
    """Refuse all but a finished store, in a format that this release reads."""
    root = _attributes(path)
    if root.get("format") != FORMAT:
        unfinished = storage.exists(progress_folder(path))
        what = "is unfinished: its run was cut short, or is still going" if unfinished else None
        raise InputError(
            f"{path} {what or 'is not a result store'}. Give {setting} a finished run's --out."
        )
    version = root.get("format_version")
    if isinstance(version, int) and version > schema.VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer release, and this one reads up to "
            f"{schema.VERSION}. Upgrade this package."
        )
    if not (version and root.get("complete")):
        raise _damage(path, setting)


def is_marked(path: Place, mark: str) -> bool:
    return _attributes(path).get("format") == mark


def progress_folder(path: Place) -> Place:
    """Name the folder for unfinished work. It lies beside the store, which appears when whole."""
    return path.with_name(f"{path.name}.progress")


def _damage(path: Place, setting: str) -> InputError:
    cure = "Add --overwrite to run again" if setting == "--out" else f"Give {setting} a whole copy"
    return InputError(f"{path} is damaged or unfinished. {cure}.")


def _attributes(path: Place) -> dict[str, Any]:
    """Read the root's attributes. There are none if the place is no Zarr group."""
    content = storage.read(path / ZARR_MARK)
    try:
        return dict(json.loads(content or b"")["attributes"])
    except (ValueError, KeyError, TypeError):
        return {}


def _is_whole(node: Mapping[str, Any], groups: Files) -> bool:
    """Compare a store with its checksum, since Zarr reads a lost chunk as its fill value."""
    root, of_groups = node["attributes"], _groups_checksum(groups)
    if root["checksum"] != of_groups:
        return bool(root["checksum"] == _checksum(node, of_groups))
    return stores.has_outline(root, {name.partition("/")[0] for name in groups})


def _checksum(node: Mapping[str, Any], of_groups: str) -> str:
    parts = [of_groups, node.get(_CONSOLIDATED), *schema.hashed(schema.ROOT, node["attributes"])]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _groups_checksum(files: Files) -> str:
    digest = hashlib.sha256()
    for name in sorted(filter(_ZARR_FILE.fullmatch, files)):
        digest.update(name.encode() + hashlib.sha256(files[name]).digest())
    return digest.hexdigest()


def _buffers(files: Files) -> dict[str, Any]:
    return {name: Buffer.from_bytes(content) for name, content in files.items()}
