"""These functions let one implementation serve both NumPy and CuPy."""

import importlib
import operator
import sys
import weakref
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A NumPy or a CuPy array. The two share no static type.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]

_device_copies: dict[int, Array] = {}  # by the id of a host array that is still alive


def namespace(array: Array) -> Any:
    """Give the library that made `array`. CuPy has no `__array_namespace__` to ask."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def to_host(array: Array) -> HostArray:
    host: HostArray = array.get() if hasattr(array, "get") else array
    return host


def column_sums(array: Array) -> Array:
    """Sum a tall array's columns. Unless they are contiguous, CuPy gives them few threads."""
    if not on_gpu(array):
        return array.sum(axis=0)
    return namespace(array).ascontiguousarray(array.T).sum(axis=1)


def add_each(left: list[Any], right: list[Any]) -> list[Any]:
    """Merge two lists of summaries, place by place."""
    return list(map(operator.add, left, right))


def kept_on(xp: Any, constant: Array) -> Array:
    """Do as `xp.asarray` does for an array that never changes, and upload it only once."""
    if xp is np or on_gpu(constant):
        return xp.asarray(constant)
    if (key := id(constant)) not in _device_copies:
        _device_copies[key] = xp.asarray(constant)
        weakref.finalize(constant, _device_copies.pop, key, None)
    return _device_copies[key]


def library(gpu: bool) -> Any:
    """Give CuPy or NumPy. CuPy is imported only here, so a runner needs no GPU of its own."""
    return importlib.import_module("cupy" if gpu else "numpy")


def on_gpu(array: Array) -> bool:
    return bool(namespace(array).__name__ == "cupy")
