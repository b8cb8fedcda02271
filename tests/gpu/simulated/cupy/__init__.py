"""A stand-in for CuPy that runs on the CPU, refuses host arrays, and counts what crosses over."""

import operator
import sys
from types import SimpleNamespace as Group

import numpy as np

from . import card
from .arrays import asarray, ndarray, on_device
from .offered import FUNCTIONS
from .raw import RawKernel

__all__ = ["RawKernel", "asarray", "ndarray"]
__version__ = "0+simulated"
sys.modules[ndarray.__module__] = sys.modules[__name__]

linalg = Group()
for _path, _keywords in FUNCTIONS.items():
    _group, _, _name = _path.rpartition(".")
    _function = on_device(operator.attrgetter(_path)(np), _keywords)
    setattr(linalg if _group else sys.modules[__name__], _name, _function)


def _cholesky(matrix):
    """As CuPy does, go on after a failure unless `cupyx.errstate` says otherwise."""
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        if card.linalg_errors == "raise":
            raise
        return np.full_like(matrix, np.nan)


linalg.cholesky = on_device(_cholesky)


def empty(shape, dtype=float):
    return ndarray(np.full(shape, np.nan, dtype))


def get_default_memory_pool():
    return Group(free_bytes=lambda: 0, free_all_blocks=lambda: None)


cuda = Group(
    Device=lambda: Group(
        id=0,
        attributes={"MaxSharedMemoryPerBlockOptin": card.shared_bytes},
        synchronize=lambda: None,
    ),
    device=Group(get_cublas_handle=lambda: 0),
    cublas=Group(
        getMathMode=lambda _: card.math_mode,
        setMathMode=lambda _, mode: setattr(card, "math_mode", mode),
    ),
    runtime=Group(
        getDeviceCount=lambda: 2,
        getDeviceProperties=lambda _: {"name": b"simulated GPU"},
        memGetInfo=lambda: (card.memory - card.taken, card.memory),
        runtimeGetVersion=lambda: 0,
    ),
)
