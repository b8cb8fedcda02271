"""What the commands share: their options and their exit status.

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
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from pipeline.cli import workflow_file
from pipeline.cluster import forks, signals
from pipeline.errors import InputError, JobError
from pipeline.settings import Reading
from pipeline.settings.reading import KINDS
from pipeline.system import console
from pipeline.system.redaction import printable, shown

if TYPE_CHECKING:
    from pipeline.cluster.launch import Cluster
    from pipeline.data.sources.source import Places


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(shown(message)))


def parser(name: str, description: str) -> argparse.ArgumentParser:
    # A later flag must not break a script that shortened an earlier one.
    return _Parser(f"python -m pipeline.{name}", description=description, allow_abbrev=False)


def status(act: Callable[[argparse.Namespace], None], options: argparse.Namespace) -> int:
    try:
        act(options)
    except InputError as error:
        return _ended(2, f"Error: {error}", error)
    except (JobError, OSError) as error:
        return _ended(1, f"The job failed: {error}", error)
    except KeyboardInterrupt as error:
        return _ended(1, "The job was interrupted.", error)
    return 0


def _ended(status: int, message: str, error: BaseException) -> int:
    for line in (message, *getattr(error, "__notes__", ())):
        console.say(line)
    return status


def exit_with(main: Callable[[], int]) -> None:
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


def usual_cache() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return os.environ.get("PIPELINE_CACHE_DIR") or str(Path(home, "random-feature-pipeline"))


def add_cache(add: Callable[..., Any]) -> None:
    add(
        "--cache-dir",
        default=usual_cache(),
        metavar="DIR",
        help="for downloads and ingested tables (default: $PIPELINE_CACHE_DIR, or in ~/.cache)",
    )


def add_data_and_cluster(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("data").add_argument
    add(
        "--read",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help=f"how to read the files: {', '.join(field.name for field in fields(Reading))}",
    )
    add(
        "--catalog",
        default=os.environ.get("PIPELINE_CATALOG") or None,
        metavar="FILE.yaml",
        help="your own named data sets (default: $PIPELINE_CATALOG)",
    )
    add(
        "--data-dir",
        default=os.environ.get("PIPELINE_DATA_DIR") or None,
        metavar="DIR",
        help="catalog files here are used before any download (default: $PIPELINE_DATA_DIR)",
    )
    add_cache(add)
    add("--offline", action="store_true", help="forbid downloads")
    add = parser.add_argument_group("cluster").add_argument
    add("--cluster", default="auto", metavar="auto|local|cuda|FILE.yaml", help="default: auto")
    add("--scheduler", metavar="ADDRESS", help="join a running cluster")
    add(
        "--workers", type=int, metavar="N", help="to start or wait for (default: one a core or GPU)"
    )
    add("--memory-limit", metavar="SIZE", help="for each local worker, such as 4GiB")
    add("--dashboard", metavar="ADDRESS", help="default: 127.0.0.1:8787")
    add(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="for workers or a silent scheduler (default: 60)",
    )


def reading(options: argparse.Namespace) -> Reading:
    given: dict[str, Any] = {}
    known = [field.name for field in fields(Reading)]
    for assignment in options.read:
        key, equals, text = assignment.partition("=")
        if key not in known or not equals:
            raise InputError(
                f"--read takes KEY=VALUE, not {assignment!r}. The keys: {', '.join(known)}."
            )
        if key in (*KINDS, "missing"):
            value = workflow_file.literal(text) if text.startswith("[") else text.split(",")
            given[key] = [*given.get(key, ()), *(value if isinstance(value, list) else [text])]
        else:
            given[key] = workflow_file.literal(text) if key in ("header", "skip_lines") else text
    return Reading(**given)


@contextmanager
def importing(options: argparse.Namespace) -> Iterator[None]:
    """Around the heavy imports, during which the local workers' server makes its own."""
    if not (options.scheduler or getattr(options, "dry_run", False) or options.cluster == "cuda"):
        forks.start_server()
    gc.disable()  # the imports make no garbage, and looking for it would take a fifth of their time
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def places(options: argparse.Namespace) -> "Places":
    from pipeline.data.sources.source import Places

    return Places.named(options.cache_dir, options.data_dir, options.offline, options.catalog)


def cluster(options: argparse.Namespace) -> "Cluster":
    from pipeline.cluster.launch import Cluster

    flags = ("scheduler", "workers", "memory_limit", "dashboard", "wait")
    return Cluster.chosen(options.cluster, **{flag: getattr(options, flag) for flag in flags})
