"""Read a text file, or a stretch of its bytes, as chunks that end where a row ends."""

import io
import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pipeline.data.parsing.formats import reader
from pipeline.data.sources.locate import File
from pipeline.errors import InputError

LONGEST_LINE = 2**24
CHUNK_CHARACTERS = 2**22
_SAMPLE_CHARACTERS = 2**19
_SAMPLE_LINES = 50
_READ_BYTES = 2**20
_READS_AHEAD = 16


def after_last_line(text: str) -> int:
    return text.rfind("\n") + 1


@dataclass(frozen=True)
class Chunk:
    """A chunk is the text of some whole rows."""

    text: str
    before: Callable[[], int]  # how many lines of the file come before it, which is slow to find
    last: bool = False  # of the file

    def line_of(self, row: int, is_row: Callable[[str], object]) -> int:
        """Give the number in the file of the line that holds one of the chunk's rows."""
        lines = enumerate(self.text.split("\n"), self.before() + 1)
        return [number for number, line in lines if is_row(line)][row]


@dataclass(frozen=True)
class Lines:
    """This reads the text of a file, whatever its encoding and compression."""

    file: File
    encoding: str

    def first(self, skip: int = 0) -> list[str]:
        """Read the first `skip` lines, and enough after them to judge the file by."""
        lines: list[str] = []
        size = 0
        with self._opened(None, ahead=0) as stream:
            while size < _SAMPLE_CHARACTERS or len(lines) < skip + _SAMPLE_LINES:
                if not (line := stream.readline(LONGEST_LINE + 1)):
                    break
                if "\0" in line:
                    raise InputError(
                        f"line {len(lines) + 1} has a NUL character, so it is not UTF-8 text. "
                        "Remove it, or add --read encoding=utf-16 or --read format=FORMAT."
                    )
                if len(line) > LONGEST_LINE:
                    raise _too_long(len(lines) + 1)
                lines.append(line)
                size += len(line) * (len(lines) > skip)
        return lines

    def pieces(self) -> list[range | None]:
        """Cut the file into ranges of bytes that start at a line, if it can be entered anywhere."""
        size, starts = self.file.size, {0}
        if self.file.compression or self.encoding != "utf-8-sig":
            return [None]
        with self.file.fs.open(self.file.path, "rb") as stream:
            for near in range(reader.PIECE_BYTES, size, reader.PIECE_BYTES):
                stream.seek(near)
                if end := stream.read(_READ_BYTES).find(b"\n") + 1:
                    starts.add(near + end)
        return [range(*ends) for ends in itertools.pairwise(sorted({*starts, size}))] or [None]

    def chunks(
        self, piece: range | None, skip: int = 0, cut: Callable[[str], int] = after_last_line
    ) -> Iterator[Chunk]:
        """Yield chunks of whole rows. `cut` measures the whole rows at the start of a text."""
        with self._opened(piece, _READS_AHEAD) as stream:
            done, rest = 0, ""
            if not (piece and piece.start):
                done = sum(map(len, itertools.islice(stream, skip)))
            for more, last in _parts(stream):
                text = rest + more
                if last and 0 < len(text) - after_last_line(text) <= LONGEST_LINE:
                    text += "\n"
                if end := cut(text):
                    ends_file = last and not (piece and piece.stop < self.file.size)
                    yield Chunk(text[:end], self._counter(piece, done), ends_file)
                done, rest = done + end, text[end:]
                if len(rest) > LONGEST_LINE or (last and rest):
                    self._refuse_rest(piece, rest, done)

    def parts(self) -> Iterator[tuple[str, bool]]:
        """Yield the whole text in parts that may end anywhere, and whether each is the last."""
        with self._opened(None, _READS_AHEAD) as stream:
            yield from _parts(stream)

    def _refuse_rest(self, piece: range | None, rest: str, done: int) -> None:
        if piece and piece.stop < self.file.size:
            raise reader.CutInQuotes
        line = self._counter(piece, done)() + 1
        if "\n" not in rest:
            raise _too_long(line)
        raise InputError(
            f"line {line} opens a quotation mark and does not close it. "
            "Remove the mark, or add --read quote= if marks do not enclose values."
        )

    def _counter(self, piece: range | None, characters: int) -> Callable[[], int]:
        def count(piece: range | None, left: int) -> int:
            lines = 0
            with self._opened(piece, _READS_AHEAD) as stream:
                while left and (text := stream.read(min(left, CHUNK_CHARACTERS))):
                    lines, left = lines + text.count("\n"), left - len(text)
            return lines

        start = piece.start if piece else 0
        return lambda: count(range(start), start) + count(piece, characters)

    @contextmanager
    def _opened(self, piece: range | None, ahead: int) -> Iterator[io.TextIOWrapper]:
        with self.file.opened() as source:
            if piece and piece.start:
                source.seek(piece.start)
            raw = _ReadAhead(source, 2**63 if piece is None else len(piece), ahead)
            with io.TextIOWrapper(io.BufferedReader(raw, _READ_BYTES), self.encoding) as stream:
                yield stream


def _parts(stream: io.TextIOWrapper) -> Iterator[tuple[str, bool]]:
    """A short end joins the part before it, so that a file's last lines stay together."""
    part = stream.read(CHUNK_CHARACTERS)
    while len(following := stream.read(CHUNK_CHARACTERS)) == CHUNK_CHARACTERS:
        yield part, False
        part = following
    yield part + following, True


def _too_long(line: int) -> InputError:
    return InputError(
        f"line {line} has more than {LONGEST_LINE:,} characters. Check that it is a table with a "
        "line for each row."
    )


class _ReadAhead(io.RawIOBase):
    """This reads a stream on another thread, since inflating takes as long as all the parsing.

    An error in a later read is raised only when that read's turn comes.
    """

    def __init__(self, source: Any, size: int, ahead: int) -> None:
        self._source, self._left = source, size
        self._thread, self._ready = ThreadPoolExecutor(1), io.BytesIO()
        self._coming = deque(self._ordered() for _ in range(ahead))

    def _ordered(self) -> Future[bytes]:
        return self._thread.submit(self._next)

    def _next(self) -> bytes:
        data: bytes = self._source.read(min(_READ_BYTES, self._left))
        self._left -= len(data)
        return data

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._ready.readinto(buffer):
            return count
        self._coming.append(self._ordered())
        self._ready = io.BytesIO(self._coming.popleft().result())
        return self._ready.readinto(buffer)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        super().close()
