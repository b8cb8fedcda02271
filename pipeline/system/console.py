"""Print messages and progress on standard error, and results on standard output."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from typing import Protocol

from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from pipeline.system.redaction import safe

# Column and file names are users' text, so nothing in them may be read as markup.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
LOG_SECONDS = 10.0
_verbose = ContextVar("verbose", default=False)


class Advance(Protocol):
    """Calling this moves a display of progress on."""

    def __call__(self, amount: int, share: float | None = None) -> None:
        """Count finished work. Where no total is known, `share` is its part of the whole."""


def size(count: float) -> str:
    """Write a number of bytes for people, as in 1.50 GiB."""
    power = min(5, max(0, int(count).bit_length() - 1) // 10)
    return f"{count / 1024**power:.2f} {' kMGTP'[power]}iB" if power else f"{count:.0f} B"


def say(message: str) -> None:
    """Print one line on standard error. In a log, it starts with the time."""
    stamp = datetime.now().astimezone().isoformat(timespec="seconds")
    _console.print(safe(message if _console.is_terminal else f"{stamp} {message}"))


@contextmanager
def verbosity(verbose: bool) -> Iterator[None]:
    """Say the details within, or leave them out as is usual."""
    token = _verbose.set(verbose)
    try:
        yield
    finally:
        _verbose.reset(token)


def detail(message: str, seconds: float = 0) -> None:
    """Say what only a verbose command says, unless it ends a wait of many `seconds`."""
    if _verbose.get() or seconds >= LOG_SECONDS:
        say(message)


def is_watched() -> bool:
    """Tell whether messages go to a terminal or a notebook, and not into a log."""
    return _console.is_terminal or _console.is_jupyter


def say_lines(text: str) -> None:
    """Say a text whose line breaks are its own, such as a traceback."""
    for line in text.rstrip("\n").split("\n"):
        say(line)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], justify: JustifyMethod = "left"
) -> Table:
    """Lay out texts for `show`. `justify` is for the columns after the first."""
    made = Table(safe(headers[0]), box=box.SIMPLE_HEAD, pad_edge=False)
    for header in headers[1:]:
        made.add_column(safe(header), justify=justify)
    for row in rows:
        made.add_row(*map(safe, row))
    return made


def show(*items: str | Table) -> None:
    """Print a command's result on standard output. In a log, no line is cut short."""
    width = None if sys.stdout.isatty() else 1000
    out = Console(markup=False, highlight=False, emoji=False, width=width)
    for item in items:
        is_text = isinstance(item, str)
        out.print(safe(str(item)) if is_text else item, soft_wrap=is_text)


@contextmanager
def progress(
    label: str, total: int | None, unit: str = "rows", saved: int = 0
) -> Iterator[Advance]:
    """Show progress as a bar on a terminal, or else as a line now and then.

    `saved` of the total was done by an earlier attempt.
    """
    count = "{task.completed:,.0f}" + (f" of {total:,}" if total else "") + f" {unit}"
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn(count),
        TimeRemainingColumn(),
        console=_console,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    )
    task = bar.add_task(safe(label), total=total, completed=saved)
    started = logged = time.monotonic()
    done, shares = 0, 0.0

    def advance(amount: int, share: float | None = None) -> None:
        nonlocal logged, done, shares
        # Work that was lost with a worker is counted again.
        done = min(done + amount, total - saved) if total else done + amount
        shares = done / max(1, total - saved) if total else shares + (share or 0)
        bar.update(task, completed=saved + done, total=total or (done / shares if shares else None))
        if bar.disable and done and time.monotonic() - logged >= LOG_SECONDS:
            logged = time.monotonic()
            seconds, counted = logged - started, count.format(task=bar.tasks[0])
            left = shares and timedelta(seconds=round(seconds * max(0, 1 / shares - 1)))
            ending = f", {left} left" if shares else ""
            say(f"{label}: {counted}, {_rate(done, seconds, unit)}{ending}")

    if saved:
        say(f"{label}: {saved:,} of {total:,} {unit} were saved")
    with bar:
        yield advance
    done, seconds = total - saved if total else done, time.monotonic() - started
    if done or not saved:
        detail(
            f"{label}: {done:,} {unit} in {seconds:.1f} s, {_rate(done, seconds, unit)}", seconds
        )


def _rate(done: int, seconds: float, unit: str) -> str:
    rate = done / max(seconds, 1e-6)
    return f"{rate:,.0f} {unit}/s" if rate >= 10 else f"{rate:.2g} {unit}/s"
