"""Measure a worker's memory: its limit, and the most that it has used."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

LEAST_LIMIT = 400 * 2**20


def limit(dask_worker: Any) -> float:
    return float(dask_worker.memory_manager.memory_limit or math.inf)


def forget_peak() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak() -> int | None:
    """Give this process's largest resident size in bytes, or None off Linux.

    `getrusage` would count the parent's too.
    """
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return None
