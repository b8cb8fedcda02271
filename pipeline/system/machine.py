"""Find the cores and the memory that this process may use, also in a container.

Dask knows both, but importing it takes longer than a small job does.
"""

import math
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_info

ONE_BLAS_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
CGROUP = Path("/sys/fs/cgroup")
# In versions 2 and 1 of control groups. The files of a quota hold its time, and then its period.
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory/memory.limit_in_bytes")
_CPU_QUOTAS = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = (found for files in _CPU_QUOTAS if (found := _limits(*files)))
    return min([allowed or 1, *(math.ceil(time / period) for time, period in quotas)])


def memory() -> int:
    """Give the bytes of memory, within the limits of a container or a batch system."""
    limits = [limit for file in _MEMORY_LIMITS for limit in _limits(file)]
    if sys.platform != "win32":
        import resource

        limits += [limit for limit in resource.getrlimit(resource.RLIMIT_RSS) if limit > 0]
    return min([int(psutil.virtual_memory().total), *limits])


def description(threads: int, memory_limit: int | None) -> dict[str, Any]:
    """Describe a process that computes on this machine's CPUs, for a store's `hardware`."""
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return {
        "device": "cpu",
        "platform": platform.platform(),
        "processor": blas[0].get("architecture") if blas else platform.machine(),
        "cores": os.cpu_count(),
        "threads": threads,
        "memory_limit": memory_limit,
    }


def _limits(*files: str) -> list[int]:
    """Read the numbers in a control group's files. No limit, written as max or -1, gives none."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for file in files for word in (CGROUP / file).read_text().split()]
        if min(numbers) > 0:
            return numbers
    return []
