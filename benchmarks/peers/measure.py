"""Run one contender in a process of its own, and watch its memory from outside."""

import multiprocessing
import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import psutil

_WATCH_SECONDS = 0.2


@dataclass(frozen=True)
class Measurement:
    """A contender times itself, so that its imports and its loading of the rows are left out."""

    seconds: float
    # On the test rows of a fit, or on a stream. Each benchmark's legend says how it is measured.
    error: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    # The peak resident bytes of each process, summed, so a shared library counts in each.
    memory: int = 0
    # The largest process that the contender started: a Dask worker, or Java.
    largest_worker: int = 0


def measured(contender: Callable[[], Measurement], start: str = "spawn") -> Measurement:
    """This process starts no cluster, so Dask never sets the thread limits that peers inherit."""
    memory = largest = 0
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        process = psutil.Process(pool.submit(os.getpid).result())
        future, running = pool.submit(contender), True
        while running:
            running = bool(wait([future], _WATCH_SECONDS).not_done)
            workers = [_peak(child.pid) for child in process.children(recursive=True)]
            memory = max(memory, _peak(process.pid) + sum(workers))
            largest = max([largest, *workers])
    return replace(future.result(), memory=memory, largest_worker=largest)


def take_two_cores() -> str:
    """Contenders inherit the cores, and no limit on their threads. Returns the cores in words."""
    os.sched_setaffinity(0, cores := sorted(os.sched_getaffinity(0))[:2])
    for variable in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        del os.environ[variable]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(cores)} cores of {model[1] if model else os.uname().machine}"


def _peak(pid: int) -> int:
    """0 for a process that has just ended."""
    try:
        found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0
