"""NumPy's arithmetic, in an array type that refuses to mix with NumPy's."""

import operator
import sys
from types import SimpleNamespace

import numpy as np

from . import card
from .offered import METHODS

_TF32_MATH = 3


class OutOfMemoryError(MemoryError):
    pass


def _inside(value):
    if isinstance(value, np.ndarray):
        raise TypeError("a host array met a device array")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_inside, value))
    return value.host if isinstance(value, ndarray) else value


def _outside(value):
    if isinstance(value, tuple):
        return tuple(map(_outside, value))
    return ndarray(np.asarray(value)) if isinstance(value, np.ndarray | np.generic) else value


def on_device(function, keywords=()):
    def call(*args, **kwargs):
        if unknown := set(kwargs) - set(keywords):
            raise TypeError(f"offered.py does not list {unknown} for {function.__name__}")
        return _outside(function(*_inside(args), **{k: _inside(v) for k, v in kwargs.items()}))

    return call


def product(a, b):
    card.copied += sum(m.nbytes for m in (a, b) if m.ndim == 2 and not m.flags.forc)
    if card.math_mode == _TF32_MATH and a.dtype == b.dtype == np.float32:
        a, b = (((m.view(np.uint32) + 2**12) >> 13 << 13).view(np.float32) for m in (a, b))
    return a @ b


def asarray(value, dtype=None):
    if isinstance(value, ndarray):
        return ndarray(np.asarray(value.host, dtype))
    uploaded = ndarray(np.array(value, dtype))
    card.uploaded += uploaded.nbytes
    return uploaded


class ndarray:
    __module__ = "simulated_cupy"  # or Dask would send it as it sends a real one
    __array_ufunc__ = None

    def __init__(self, host):
        if host.nbytes > card.memory:
            raise OutOfMemoryError(f"Out of memory allocating {host.nbytes:,} bytes.")
        self.host = host

    def get(self):
        card.downloaded += self.nbytes
        name = sys._getframe(2).f_code.co_qualname  # of the function that called `to_host`
        card.longest[name] = max([card.longest.get(name, 0), *self.shape])
        return self.host.copy()

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    def __array__(self, *args, **kwargs):
        raise TypeError("a device array was copied to the host implicitly")

    def __reduce__(self):
        return _received, (self.host,)

    __matmul__ = on_device(product)


def _received(host):
    return ndarray(host.copy())


_ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "rshift",
]
for _name in [
    *(prefix + name for name in _ARITHMETIC for prefix in ("", "r", "i")),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"),
    *("len", "getitem", "setitem", "float", "int", "bool"),
]:
    setattr(ndarray, f"__{_name}__", on_device(getattr(np.ndarray, f"__{_name}__")))
for _name, _keywords in METHODS.items():
    setattr(ndarray, _name, on_device(getattr(np.ndarray, _name), _keywords))
for _name in ("T", "dtype", "nbytes", "ndim", "shape", "size"):
    setattr(ndarray, _name, property(on_device(operator.attrgetter(_name))))
