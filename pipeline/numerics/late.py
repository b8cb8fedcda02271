"""Load the slow parts of SciPy and Numba only when they are needed.

Modules say `import scipy`, which loads a part such as `scipy.optimize` at its first use.
"""

import importlib
from typing import Any

from numba.core import entrypoints
from numba.core.caching import Cache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime.nrt import rtsys


def load_scipy() -> None:
    """Load now the parts that a step may use, so that its time is not theirs."""
    for part in "linalg", "optimize", "sparse", "special":
        importlib.import_module(f"scipy.{part}")


def put_off_compiler() -> None:
    """Let this whole process, which must be one of our own, load cached loops without the compiler.

    Numba would first import all that it can compile, and every package that extends it. Machine
    code needs only the runtime. A loop that is not cached compiles as usual.
    """
    Cache.load_overload = _loaded  # type: ignore[method-assign]
    Dispatcher._compilation_chain_init_hook = _extended  # type: ignore[attr-defined]


def _loaded(cache: Any, signature: Any, context: Any) -> Any:
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


def _extended(dispatcher: Any) -> None:
    """Import the packages that extend Numba, unless the loop is ours, which needs none."""
    if not dispatcher.py_func.__module__.startswith("pipeline."):
        entrypoints.init_all()  # type: ignore[no-untyped-call]
