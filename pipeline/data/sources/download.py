"""Fetch a file from the web, through broken connections and past busy servers."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import requests
import urllib3

from pipeline.data.sources.locate import SETTLING_SECONDS
from pipeline.errors import InputError, JobError
from pipeline.system import console, retries
from pipeline.system.redaction import shown
from pipeline.system.retries import PassingFault

_T = TypeVar("_T")
_Headers = Mapping[str, str]
_TIMEOUT_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 300
_OVERLAP_BYTES = 2**12
_BROKEN = (requests.Timeout, urllib3.exceptions.HTTPError)
_GZIP, _GZIP_START = ("gzip", "x-gzip"), b"\x1f\x8b"


def version(url: str) -> bytes | None:
    """Ask the server for the file's version. None unless a change is sure to alter that."""

    def asked() -> bytes | None:
        # Not HEAD, for which a signed address is not valid. The body is left unread.
        with _response(url, {}) as response:
            return _version(response.headers)

    return _retried(url, asked)


def download(url: str, sha256: str | None, path: Path) -> bytes | None:
    """Write `path`, and return the file's `version`. An error's first sentence is its cause."""
    console.say(f"Downloading {url}")
    with ExitStack() as stack:
        transfer = _Transfer(url, path, stack)
        while not _retried(url, transfer.proceed):
            console.say(f"The transfer of {path.name} broke off. Going on.")
    if encoding := transfer.headers.get("Content-Encoding"):
        _decode(path, encoding.lower())
    if sha256:
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != sha256.lower():
                raise InputError("its SHA-256 is not the one in the catalog")
    return _version(transfer.headers)


class _Transfer:
    """A transfer gathers a response's body in a file, still encoded, over several requests."""

    def __init__(self, url: str, path: Path, stack: ExitStack) -> None:
        self.headers: _Headers = {}  # of the response that began the file
        self._url, self._path, self._stack = url, path, stack
        self._size = self._furthest = 0
        self._advance: console.Advance | None = None

    def proceed(self) -> bool:
        """Make one request, and return whether the file is whole.

        A request that gets further than any before it is no failure, and so uses up no try.
        """
        before = self._furthest
        try:
            self._request()
        except PassingFault:
            if self._furthest == before:
                raise
            return False
        return True

    def _request(self) -> None:
        validator = _validator(self.headers)
        # With no validator, only bytes that are sent twice can show that the file has changed.
        start = self._size - (0 if validator else min(_OVERLAP_BYTES, self._size // 2))
        asked = {"Range": f"bytes={start}-"} if start else {}
        if start and validator:
            asked["If-Range"] = validator
        with _response(self._url, asked) as response:
            if not start or response.status_code == HTTPStatus.OK:
                self.headers, self._size, total = response.headers, 0, _length(response.headers)
            elif not (total := self._total_if_continued(response, start)):
                self._size = 0
                raise PassingFault("the server did not send the rest of the same file")
            self._append(response, total)
        if total and self._size < total:
            raise PassingFault("the server sent only a part of the file")

    def _total_if_continued(self, response: requests.Response, start: int) -> int | None:
        """Give the whole file's size, if this part goes on from the bytes that are held."""
        part = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
        marks = {name: self.headers.get(name) for name in ("ETag", "Last-Modified")}
        if (
            not part
            or _length(self.headers) not in (None, int(part[1]))
            or any(response.headers.get(name, mark) != mark for name, mark in marks.items())
            or response.headers.get("Content-Encoding") != self.headers.get("Content-Encoding")
        ):
            return None
        with self._path.open("rb") as file:
            file.seek(start)
            overlap = file.read(self._size - start)
        return int(part[1]) if response.raw.read(len(overlap)) == overlap else None

    def _append(self, response: requests.Response, total: int | None) -> None:
        if self._advance is None:
            bar = console.progress(f"download {self._path.name}", total, "bytes")
            self._advance = self._stack.enter_context(bar)
        with self._path.open("ab") as file:
            file.truncate(self._size)
            # Unlike `read`, this hands over what has come before the connection breaks.
            while piece := response.raw.read1(2**20):
                self._size += file.write(piece)
                self._advance(max(0, self._size - self._furthest))
                self._furthest = max(self._size, self._furthest)


def _retried(url: str, action: Callable[[], _T]) -> _T:
    try:
        return retries.retried(f"Fetching {shown(url)}", action)
    except JobError as error:
        # Where nothing ever listens, the likeliest cause is a wrong address.
        if isinstance(_innermost(error), ConnectionRefusedError):
            raise InputError("the connection was refused at each try") from None
        raise


@contextmanager
def _response(url: str, headers: _Headers) -> Iterator[requests.Response]:
    """Send a GET. What goes wrong, also in reading the body, is told as passing or as lasting."""
    # A server that compresses as it sends cannot go on from the middle.
    sent = {"Accept-Encoding": "identity", **headers}
    try:
        with requests.get(url, headers=sent, stream=True, timeout=_TIMEOUT_SECONDS) as response:
            status = response.status_code
            if status >= 500 or status in (408, 429):
                raise _busy(response)
            if not (headers and status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
                response.raise_for_status()
            yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        inner = _innermost(error)
        cause = str(inner).partition("?")[0]  # it may repeat the query, which may be a secret
        if isinstance(error, _BROKEN) or retries.is_passing(inner):
            raise PassingFault(cause) from inner
        raise InputError(cause) from None


def _busy(response: requests.Response) -> Exception:
    cause, seconds = f"{response.status_code} {response.reason}", _asked_pause(response.headers)
    if seconds > _LONGEST_PAUSE_SECONDS:
        return JobError(f"{cause}, and the server asks for a pause of {seconds:,.0f} s")
    return PassingFault(cause, seconds)


def _asked_pause(headers: _Headers) -> float:
    """Read Retry-After, which is a number of seconds, or a date by the server's own clock."""
    if re.fullmatch(r"\d+(\.\d+)?", asked := headers.get("Retry-After", "").strip()):
        return float(asked)
    now = _date(headers, "Date") or datetime.now(UTC)
    return ((_date(headers, "Retry-After") or now) - now).total_seconds()


def _version(headers: _Headers) -> bytes | None:
    now, changed = _date(headers, "Date"), _date(headers, "Last-Modified")
    settled = now and changed and (now - changed).total_seconds() >= SETTLING_SECONDS
    told = [headers.get(name) for name in ("ETag", "Last-Modified", "Content-Length")]
    return repr(told).encode() if settled or "ETag" in headers else None


def _validator(headers: _Headers) -> str | None:
    """Choose what to send as If-Range, which takes no weak ETag."""
    tag = headers.get("ETag")
    return tag if tag and not tag.startswith("W/") else headers.get("Last-Modified")


def _date(headers: _Headers, name: str) -> datetime | None:
    with suppress(ValueError):
        date = parsedate_to_datetime(headers.get(name, ""))
        return date.replace(tzinfo=date.tzinfo or UTC)
    return None


def _length(headers: _Headers) -> int | None:
    length = headers.get("Content-Length", "")
    return int(length) if length.isdecimal() else None


def _decode(path: Path, encoding: str) -> None:
    """Undo the Content-Encoding, unless it is only a server's word for what a .gz file is."""
    decoded = path.with_name(f"{path.name}.decoded")
    try:
        with path.open("rb") as sent, ExitStack() as stack:
            if encoding in _GZIP:
                body = stack.enter_context(gzip.open(sent))
                if path.suffix.lower() == ".gz" and not body.peek(2).startswith(_GZIP_START):
                    return
                pieces = iter(lambda: body.read(2**20), b"")
            else:
                coded = {"Content-Encoding": encoding}
                pieces = urllib3.HTTPResponse(sent, coded, preload_content=False).stream(2**20)
            with decoded.open("wb") as file:
                file.writelines(pieces)
    except (EOFError, gzip.BadGzipFile, zlib.error, urllib3.exceptions.DecodeError):
        raise InputError(f"it is not whole {encoding}, as the server says it is") from None
    decoded.replace(path)


def _innermost(error: BaseException) -> BaseException:
    """Find the first error, which Requests wraps in several lines of its own."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error
