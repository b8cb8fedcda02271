"""Fetch a file from the web."""

import errno
from collections.abc import Callable
from contextlib import ExitStack, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import pooch
import requests

from pipeline import console, retries
from pipeline.data.locate import SETTLING_SECONDS
from pipeline.errors import InputError
from pipeline.redaction import shown

_TIMEOUT_SECONDS = 30
_BROKEN = (requests.exceptions.ChunkedEncodingError, requests.Timeout)


def version(url: str) -> bytes | None:
    """What the server says of the file's version, if a change is sure to alter that."""
    # Not HEAD, for which a signed address is not valid. The body is left unread.
    with (
        suppress(OSError, KeyError, ValueError, TypeError),
        requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response,
    ):
        response.raise_for_status()
        told = response.headers
        if "ETag" not in told:
            age = parsedate_to_datetime(told["Date"]) - parsedate_to_datetime(told["Last-Modified"])
            if age.total_seconds() < SETTLING_SECONDS:
                return None
        return repr([told.get(k) for k in ("ETag", "Last-Modified", "Content-Length")]).encode()
    return None


def download(url: str, sha256: str | None, path: Path) -> None:
    """Write `path`. For a lasting fault, raise an InputError whose text is the cause alone."""
    pooch.get_logger().setLevel("ERROR")
    console.say(f"Downloading {url}")
    retries.retried(f"Downloading {shown(url)}", lambda: _fetch(url, sha256, path))


def _fetch(url: str, sha256: str | None, path: Path) -> None:
    try:
        with ExitStack() as stack:
            fetch = pooch.HTTPDownloader(
                progressbar=_Bar(path.name, stack), chunk_size=2**20, timeout=_TIMEOUT_SECONDS
            )
            pooch.retrieve(url, sha256, path.name, path.parent, downloader=fetch)
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", 0)
        if status >= 500 or status == 429 or isinstance(error, _BROKEN):
            raise OSError(errno.EAGAIN, _cause(error)) from None
        if retries.is_full(error):
            raise
        raise InputError(_cause(error)) from None
    except ValueError:
        raise InputError("its SHA-256 is not the one in the catalog") from None


def _cause(error: BaseException) -> str:
    """The innermost error, since Requests wraps it in several lines of its own."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error).partition("?")[0]  # it may repeat the query, which may be a secret


class _Bar:
    """Our progress bar, with the interface that Pooch drives."""

    def __init__(self, name: str, stack: ExitStack) -> None:
        self.total = 0
        self._name, self._stack = name, stack
        self._advance: Callable[[int], None] | None = None

    def update(self, size: int) -> None:
        # Pooch sets the total only once the server has answered.
        if self._advance is None:
            bar = console.progress(f"download {self._name}", self.total or None, "bytes")
            self._advance = self._stack.enter_context(bar)
        self._advance(size)

    def reset(self) -> None:
        """Called at the end, before the whole size is counted a second time."""
        self._advance = lambda _: None

    def close(self) -> None:
        """The stack closes the bar, also after a failure."""
