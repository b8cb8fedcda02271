"""Summaries and learners' states as bytes: a zip of arrays and JSON, so reading runs no code.

A value is a tree of this package's dataclasses, plain containers, numbers, text and arrays.
"""

import hashlib
import io
import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import numpy as np

from pipeline.data.table import Table
from pipeline.numerics.arrays import HostArray, library, on_gpu, to_host
from pipeline.settings.defaults import Default

_TREE = "tree"
_CONTAINERS: dict[str, Callable[[Any], Any]] = {"list": list, "tuple": tuple, "dict": dict}


class Unpackable(TypeError):
    """A value is of a type that only a pickle could hold."""


def packed(value: Any) -> bytes:
    """Turn a value into bytes, or raise `Unpackable`."""
    arrays: list[HostArray] = []
    tree, buffer = json.dumps(_tree(value, arrays)), io.BytesIO()
    np.savez(buffer, *arrays, allow_pickle=False, **{_TREE: np.frombuffer(tree.encode(), "u1")})
    return buffer.getvalue()


def unpacked(content: bytes) -> Any:
    """Make the value again. An array that was on a GPU goes back to one."""
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return _value(json.loads(arrays[_TREE].tobytes()), arrays)


def digest(value: Any) -> str:
    """Hash every bit of a value. A table counts as its number of rows, since a run has only one."""
    arrays: list[HostArray] = []
    hashed = hashlib.sha256(json.dumps(_tree(value, arrays, with_tables=True)).encode())
    for array in arrays:
        hashed.update(f"{array.dtype}{array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:24]


def zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unzipped(content: bytes | None) -> dict[str, bytes] | None:
    """Give a zip's files, or None if a checksum fails or a name leads out of its folder."""
    try:
        with zipfile.ZipFile(io.BytesIO(content or b"")) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, EOFError, ValueError, RuntimeError):
        return None
    return None if any({"", ".."} & set(name.split("/")) for name in files) else files


def _tree(value: Any, arrays: list[HostArray], with_tables: bool = False) -> Any:
    def each(items: Iterable[Any]) -> list[Any]:
        return [_tree(item, arrays, with_tables) for item in items]

    kind = type(value)
    if value is None or kind in (bool, int, float, str) or isinstance(value, Default):
        return value
    if kind is np.ndarray and value.dtype.hasobject:
        return ["objects", each([value.shape, *value.flat])]
    if isinstance(value, np.ndarray | np.generic) or (hasattr(value, "dtype") and on_gpu(value)):
        arrays.append(np.asarray(to_host(value)))
        tag = "cupy" if on_gpu(value) else "scalar" if isinstance(value, np.generic) else "numpy"
        return [tag, len(arrays) - 1]
    if kind is range:
        return ["range", [value.start, value.stop, value.step]]
    if kind in (list, tuple):
        return [kind.__name__, each(value)]
    if isinstance(value, Mapping):
        return ["dict", each(value.items())]
    if kind is Table and with_tables:
        return value.rows
    if kind.__module__.startswith("pipeline.") and is_dataclass(kind):
        parts = each(getattr(value, field.name) for field in fields(kind))
        return [f"{kind.__module__}:{kind.__name__}", parts]
    raise Unpackable(kind)


def _value(tree: Any, arrays: Mapping[str, HostArray]) -> Any:
    if not isinstance(tree, list):
        return tree
    tag, inside = tree
    if tag in ("scalar", "numpy", "cupy"):
        array = arrays[f"arr_{inside}"]
        return array[()] if tag == "scalar" else library(tag == "cupy").asarray(array)
    parts = [_value(part, arrays) for part in inside]
    if tag == "objects":
        return np.fromiter(parts[1:], object).reshape(parts[0])
    if tag == "range":
        return range(*parts)
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](parts)
    module, _, name = tag.partition(":")
    # A worker that has just joined may not have imported it yet.
    kind = vars(import_module(module)).get(name) if module.startswith("pipeline.") else None
    if not (isinstance(kind, type) and is_dataclass(kind)):
        raise Unpackable(tag)
    value = object.__new__(kind)
    for field, part in zip(fields(kind), parts, strict=True):
        object.__setattr__(value, field.name, part)
    return value
