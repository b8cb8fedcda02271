"""SIGTERM and Ctrl-C interrupt the runner alone, so that it can still fetch the workers' progress.

A terminal, Slurm and systemd send them to every process of the job.
"""

import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_STOPS = (signal.SIGINT, signal.SIGTERM)
# A launcher such as uv passes on a signal that this process has also had.
_ECHO_SECONDS = 2


def interrupt_on_stop() -> None:
    """Raise KeyboardInterrupt on SIGTERM as on Ctrl-C, and ignore a signal's echo."""
    last = -math.inf

    def stop(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    def swallowed(event: Any) -> None:
        """Raise an interrupt again that Python dropped in a finaliser, as Dask runs many."""
        nonlocal last
        if event.exc_type is not KeyboardInterrupt:
            sys.__unraisablehook__(event)
            return
        last = -math.inf
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()

    sys.unraisablehook = swallowed
    for number in _STOPS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)


@contextmanager
def deferred(blocking: bool = True) -> Iterator[None]:
    """Hold back SIGTERM and Ctrl-C until the enclosed code has ended.

    With `blocking`, the processes that it starts never get them.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in _STOPS}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS * blocking)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
