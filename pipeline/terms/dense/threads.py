"""A worker has one BLAS thread. But while one decomposes a large matrix, the others only wait."""

from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from pipeline.numerics import warm_up
from pipeline.system import machine

# A smaller matrix takes a few seconds at most, which a sweep's other tasks can use as well.
LARGE = 3000
_MOST_THREADS = 16


def decomposing(width: int, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` with BLAS threads that depend on the machine and not on the workers."""
    if width < LARGE:
        return function(*arguments)
    warm_up.load_scipy()  # it has a BLAS of its own, and only one that is loaded gets the threads
    with threadpool_limits(min(machine.cores(), _MOST_THREADS), "blas"):
        return function(*arguments)
