"""These functions let one implementation serve both NumPy and CuPy."""

import importlib
import sys
from typing import Any, TypeAlias

from numpy.typing import NDArray

# A NumPy or a CuPy array. The two share no static type.
Array: TypeAlias = Any
HostArray: TypeAlias = NDArray[Any]


def namespace(array: Array) -> Any:
    """Give the library that made `array`. CuPy has no `__array_namespace__` to ask."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def to_host(array: Array) -> HostArray:
    host: HostArray = array.get() if hasattr(array, "get") else array
    return host


def library(gpu: bool) -> Any:
    """Give CuPy or NumPy. CuPy is imported only here, so a runner needs no GPU of its own."""
    return importlib.import_module("cupy" if gpu else "numpy")


def on_gpu(array: Array) -> bool:
    return bool(namespace(array).__name__ == "cupy")
