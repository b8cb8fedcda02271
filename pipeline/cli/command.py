"""Run a command, and turn its failures into a message and an exit status.

Every local worker imports the main module again, so heavy imports wait inside functions.
"""

import argparse
import gc
import logging
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from pipeline.cluster import forks, signals
from pipeline.errors import InputError, JobError
from pipeline.system import console
from pipeline.system.redaction import safe

CLUSTER_FLAGS = ("scheduler", "workers", "memory_limit", "dashboard", "wait")
# Only a cluster has a performance report, or saves its progress within a pass.
_NEED_A_CLUSTER = ("cluster", *CLUSTER_FLAGS, "performance_report", "save_every")


class _Parser(argparse.ArgumentParser):
    """This parser keeps credentials and control characters out of its error messages."""

    def error(self, message: str) -> NoReturn:
        super().error(safe(message))


def parser(name: str, description: str) -> argparse.ArgumentParser:
    # A later flag must not break a script that shortened an earlier one.
    return _Parser(f"python -m pipeline.{name}", description=description, allow_abbrev=False)


def status(act: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> int:
    """Call act(options), and return 0, or 2 for bad input, or 1 for a job that failed."""
    try:
        with console.verbosity(getattr(options, "verbose", False)):
            act(options)
    except InputError as error:
        return _ended(2, f"Error: {error}", error)
    except (JobError, MemoryError, OSError) as error:
        return _ended(1, f"The job failed: {error}", error)
    except KeyboardInterrupt as error:
        return _ended(1, "The job was interrupted.", error)
    return 0


def _ended(status: int, message: str, error: BaseException) -> int:
    for line in (message, *getattr(error, "__notes__", ())):
        console.say(line)
    return status


def exit_with(main: Callable[[], int]) -> None:
    """Run `main` as the whole process, with its signals, warnings and tracebacks tidied."""
    signals.interrupt_on_stop()
    sys.excepthook = lambda _, error, __: console.say_lines(
        "".join(traceback.format_exception(error))
    )
    warnings.showwarning = lambda message, category, *_, **__: console.say(
        f"{category.__name__}: {message}"
    )
    # Dask would log a lost connection with tracebacks, where the job has one message for it.
    logging.disable(logging.CRITICAL)
    try:
        sys.exit(main())
    finally:
        forks.stop_server()
        gc.freeze()  # or Python would search all that was imported for garbage, as it exits


def usual_cache() -> str:
    """Give the folder of the cache for a user who names none."""
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("PIPELINE_CACHE_DIR") or str(Path(home, "random-feature-pipeline"))


def asks_for_cluster(options: argparse.Namespace) -> bool:
    return any(getattr(options, name, None) is not None for name in _NEED_A_CLUSTER)


@contextmanager
def importing(options: argparse.Namespace) -> Iterator[None]:
    """Enclose a command's heavy imports, while the local workers' server makes its own."""
    unforked = options.scheduler or getattr(options, "dry_run", False) or options.cluster == "cuda"
    if asks_for_cluster(options) and not unforked:
        forks.start_server()
    gc.disable()  # the imports make no garbage, and looking for it would take a fifth of their time
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
