"""Compile functions with Numba, and keep their machine code on disk where that is sound.

By itself, Numba notices a change only to a function's own file, not to those that it calls. It also
keeps one index for all processors, on which hosts that share a folder would race. So a function's
files are named for the code and the processor.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
from numba import config, njit
from numba.core import codegen

from pipeline.system import files

_Function = TypeVar("_Function", bound=Callable[..., object])
# Compiled code may use the functions and constants of its package or `algebra`, and of these.
_SHARED = ("hidden", "numerics")


def jit(signature: Any = None, **options: Any) -> Callable[[_Function], _Function]:
    """Give a decorator like `numba.njit` with these arguments, which caches what it compiles."""

    def compiled(function: _Function) -> _Function:
        parts = function.__module__.split(".")
        own = "/".join(parts[1:-1]) if parts[-2] == "algebra" else parts[1]
        function.__qualname__ += f"_{_build(own)}"
        try:
            return cast(_Function, njit(signature, cache=True, **options)(function))
        except RuntimeError:  # no folder can be written, so each process compiles for itself
            return cast(_Function, njit(signature, **options)(function))

    return compiled


@cache
def _build(package: str) -> str:
    """Give a digest of all that a package's machine code depends on, beside Numba and Python."""
    host = llvm.get_host_cpu_name(), codegen.get_host_cpu_features()  # type: ignore[no-untyped-call]
    asked = config.CPU_NAME, config.CPU_FEATURES  # type: ignore[attr-defined]
    code = [files.digest(name) for name in (package, *_SHARED)]
    return hashlib.sha256(repr([host, asked, code]).encode()).hexdigest()[:12]
