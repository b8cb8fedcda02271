import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(command, **options):
    """In a group of its own, which is killed afterwards."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def living(group):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def saved(progress, step, pass_name):
    """How many blocks or partitions of a pass are on disk, at least."""
    spans = set()
    with suppress(FileNotFoundError):
        for path in progress.glob(f"passes/{step}/*-{pass_name}.*/0_*"):
            spans.update(range(*map(int, path.name.split("_")[1:])))
    return len(spans)
