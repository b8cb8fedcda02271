"""Read LIBSVM's sparse text, as the columns feature_1, feature_2 and so on, and then label."""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from pipeline.data.column import Form
from pipeline.data.parsing import integers
from pipeline.data.parsing.formats.lines import Chunk, Lines
from pipeline.data.parsing.formats.reader import Batch, Header, check_width
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_LINE = re.compile(r"\s*([-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*\s*)?(#.*\s*)?")
_BATCH_CELLS = 2**22


def looks_so(file: File, reading: Reading) -> bool:
    lines = Lines(file, reading.encoding).first()[:100]
    return all(map(_LINE.fullmatch, lines)) and any(":" in line.partition("#")[0] for line in lines)


@dataclass(frozen=True)
class LibsvmReader:
    """This reads a LIBSVM file, whose features have these indices."""

    lines: Lines
    indices: range

    @classmethod
    def opened(cls, file: File, reading: Reading) -> "LibsvmReader":
        """Scan the whole file, since only that tells how many features there are."""
        lines, low, high = Lines(file, reading.encoding), 1, 0
        for chunk in lines.chunks(None):
            indices = _parsed(chunk)[0].indices
            low, high = int(indices.min(initial=low)), int(indices.max(initial=high))
            check_width(high - low + 2)
        return cls(lines, range(low, high + 1))

    @property
    def header(self) -> Header:
        names = (*(f"feature_{index}" for index in self.indices), "label")
        return Header(names, declared=dict.fromkeys(range(len(names)), "number"), sparse=True)

    def sample(self) -> Batch:
        columns = dict.fromkeys(range(len(self.indices) + 1), pa.array([], pa.float64()))
        return Batch(0, columns, str)

    def pieces(self) -> Sequence[range | None]:
        return self.lines.pieces()

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        size = max(1, _BATCH_CELLS // (len(self.indices) + 1))
        for chunk in self.lines.chunks(piece):
            x, y = _parsed(chunk)
            x.resize(len(y), self.indices.stop)
            if (rounded := (abs(y) >= integers.EXACT) & (abs(y) < 2**64)).any():
                raise InputError(
                    f"{_place(chunk, 0, int(rounded.argmax()))} has a label past 2⁵³, whose last "
                    "digits LIBSVM's format does not keep. Save the table as CSV or Parquet."
                )
            for start in range(0, len(y), size):
                rows = slice(start, start + size)
                dense = [*x[rows, self.indices.start :].toarray(order="F").T, y[rows]]
                columns = {position: pa.array(dense[position]) for position in wanted}
                yield Batch(len(y[rows]), columns, partial(_place, chunk, start))


def _parsed(chunk: Chunk) -> Any:
    """Give a chunk's sparse matrix and its labels."""
    from sklearn.datasets import load_svmlight_file  # it takes a second to import

    def load(text: str) -> Any:
        return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)

    try:
        return load(chunk.text)
    except (ValueError, OverflowError, IndexError):
        for number, line in enumerate(chunk.text.split("\n"), chunk.before() + 1):
            try:
                load(line)
            except (ValueError, OverflowError, IndexError) as error:
                raise InputError(
                    f"line {number} is not a label followed by index:value in rising order "
                    f"({str(error).rstrip('.')}). Correct that line."
                ) from None
        raise


def _place(chunk: Chunk, start: int, row: int) -> str:
    return f"line {chunk.line_of(start + row, lambda line: line.partition('#')[0].strip())}"
