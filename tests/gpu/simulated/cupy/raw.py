"""RawKernel: the same source, compiled by g++ against threads.hpp."""

import ctypes
import functools
import hashlib
import os
import subprocess
from pathlib import Path

import numpy as np

from . import card
from .arrays import ndarray

_FLAGS = [
    "-std=c++17",
    "-O1",
    "-fno-math-errno",
    "-shared",
    "-fPIC",
    "-U_FORTIFY_SOURCE",
    "-fno-strict-aliasing",
]


class _Launch(ctypes.Structure):
    _fields_ = (
        ("numbers", ctypes.c_int * 5),
        ("kinds", ctypes.c_char_p),
        ("words", ctypes.c_void_p),
    )


@functools.cache
def _built(code, name):
    entry = f"""
    extern "C" const char* launch(const simulator::Launch* given) {{
        return simulator::launch({name}, *given);
    }}"""
    header = Path(__file__).with_name("threads.hpp")
    digest = hashlib.sha256(repr((code, entry, header.read_text(), _FLAGS)).encode()).hexdigest()
    built = header.parent / "__pycache__" / f"{digest}.so"  # CuPy keeps its kernels on disk too
    if not built.exists():
        built.parent.mkdir(exist_ok=True)
        draft = built.with_suffix(f".{os.getpid()}")
        command = ["g++", *_FLAGS, "-include", header, "-x", "c++", "-", "-o", draft]
        subprocess.run(command, input=code + entry, text=True, check=True)
        draft.replace(built)
    launch = ctypes.CDLL(str(built)).launch
    launch.restype = ctypes.c_char_p
    return launch


def _word(argument):
    if isinstance(argument, ndarray):
        assert argument.host.flags.c_contiguous, "a kernel gets only an array's address"
        return "p", argument.data.ptr
    if type(argument) is float:
        return "f", np.float64(argument).view(np.int64)
    assert type(argument) is int, f"a kernel was passed {type(argument)}"
    return "i", argument


class RawKernel:
    def __init__(self, code, name, options=()):
        self._code, self._name = code, name
        self.max_dynamic_shared_size_bytes = 48 * 1024

    def compile(self):
        return _built(self._code, self._name)

    def __call__(self, grid, block, args, *, shared_mem=0):
        assert shared_mem <= self.max_dynamic_shared_size_bytes
        (columns, rows, *_), (threads,) = (*grid, 1), block
        assert 0 < rows < 2**16
        kinds, words = zip(*map(_word, args), strict=True)
        words, numbers = np.array(words), (columns, rows, threads, shared_mem, card.backwards)
        card.launches += 1
        launch = _Launch(numbers, "".join(kinds).encode(), words.ctypes.data)
        if fault := self.compile()(ctypes.byref(launch)):
            raise RuntimeError(f"{self._name} had {fault.decode()}")
