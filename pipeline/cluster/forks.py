"""Local CPU workers are forks of one server, which makes their slow imports once for all of them.

This module is light, so that a run can start the server before it makes its own imports.
"""

import multiprocessing
import os
from contextlib import suppress
from multiprocessing import forkserver, resource_tracker

import psutil

from pipeline.cluster import signals
from pipeline.system.machine import ONE_BLAS_THREAD

WORKER_ENVIRONMENT = {
    **ONE_BLAS_THREAD,
    # Dask's default hands every freed block back to the system, and faulting it in again for the
    # next task takes longer than decompressing it.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(128 * 2**20),
    "PYTHONHASHSEED": "1",
}


def start_server() -> str:
    """Start the fork server unless it runs, and return the start method for workers."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return spawning()
    multiprocessing.set_forkserver_preload(["pipeline.cluster.preload"])
    own = dict(os.environ)
    os.environ.update(WORKER_ENVIRONMENT)
    try:
        resource_tracker.ensure_running()  # first, as it would unblock the signals
        with signals.deferred():
            forkserver.ensure_running()
    finally:
        os.environ.clear()
        os.environ.update(own)
    return "forkserver"


def spawning() -> str:
    """Prepare for workers that cannot be forks, and return their start method."""
    if os.name == "posix":
        resource_tracker.ensure_running()
    return "spawn"


def stop_server() -> None:
    """Kill the fork server and any worker that is left.

    The server would otherwise finish its imports before it noticed that the run has ended.
    """
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "multiprocessing.forkserver" in " ".join(process.cmdline()):
                process.kill()
