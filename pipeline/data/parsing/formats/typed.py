"""Read files whose columns have types, and whose rows can be found by number."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from pipeline.data.column import Form
from pipeline.data.parsing.formats import reader
from pipeline.data.parsing.formats.reader import Batch, Header
from pipeline.data.table import cut

_SAMPLE_ROWS = 4096
_BATCH_CELLS = 2**21
# From a range of rows, the positions wanted and the most rows at a time, to those columns.
Slices = Callable[[range, Sequence[int], int], Iterator[Sequence[pa.Array]]]


@dataclass(frozen=True)
class TypedReader:
    """This reads any file from which typed columns can be sliced by their rows."""

    header: Header
    cuts: Sequence[int]  # the first row of each piece, and then the number of rows
    slices: Slices
    numbers: Sequence[int] = range(1, 2**62)  # by which messages name the rows

    def sample(self) -> Batch:
        wanted = dict.fromkeys(range(len(self.header.names)))
        size = min(_SAMPLE_ROWS, self._size())
        empty = Batch(0, dict.fromkeys(wanted, pa.nulls(0)), str)
        return next(self._batches(range(self.cuts[-1]), wanted, size), empty)

    def pieces(self) -> Sequence[range]:
        return [range(*ends) for ends in itertools.pairwise(self.cuts)]

    def batches(self, piece: range | None, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        return self._batches(range(self.cuts[-1]) if piece is None else piece, wanted, self._size())

    def _size(self) -> int:
        return max(256, _BATCH_CELLS // len(self.header.names))

    def _batches(self, rows: range, wanted: Mapping[int, object], size: int) -> Iterator[Batch]:
        start, positions = rows.start, list(wanted) or [0]
        for columns in self.slices(rows, positions, size) if rows else ():
            if count := len(columns[0]):
                place = partial(self._place, start)
                yield Batch(count, dict(zip(positions, columns, strict=True)), place)
            start += count

    def _place(self, start: int, row: int) -> str:
        return f"row {self.numbers[start + row]}"


def held(
    columns: Sequence[pa.Array], rows: range, positions: Sequence[int], size: int
) -> Iterator[Sequence[pa.Array]]:
    """Give slices of columns that are in memory."""
    return ([columns[p][run.start : run.stop] for p in positions] for run in cut(rows, size))


def even_cuts(rows: int, width: int) -> list[int]:
    """Cut a file that can be entered at any row into pieces."""
    return [*range(0, rows or 1, max(1, reader.PIECE_BYTES // (8 * width))), rows]


def cuts(sizes: Sequence[int], width: int) -> list[int]:
    """Cut a file into pieces of whole groups of rows, which have these sizes."""
    found = [0]
    for start in itertools.accumulate(sizes[:-1]):
        if 8 * width * (start - found[-1]) >= reader.PIECE_BYTES:
            found.append(start)
    return [*found, sum(sizes)]


def groups_in(rows: range, sizes: Sequence[int]) -> list[int]:
    """List the groups, of these sizes, that start among the rows."""
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [group for group, start in enumerate(starts) if start in rows]
