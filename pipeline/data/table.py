"""Hold an ingested table as float64 rows in chunked Zarr arrays, which any worker can read."""

import bisect
import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline.data import words
from pipeline.data.cache.shards import Shard, chunk_rows
from pipeline.data.column import Column
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.extremes import outside

_SIFTERS = 4
# A sample has at most so many values, from so many chunks.
_SAMPLE_CELLS, SAMPLE_CHUNKS = 2**22, 6
# From a block and the number of its first row to which of its rows are kept.
# It is hashable, and travels to the workers.
Sieve = Callable[[HostArray, int], HostArray]


@dataclass(frozen=True)
class HeldShard(Shard):
    """This array lies in memory. Its path is only a name that tells it from others."""

    values: HostArray = field(compare=False, repr=False)

    def read(self, span: range) -> HostArray:
        return self.values[span.start : span.stop]


@dataclass(frozen=True)
class AddedColumns:
    """These columns of a segment lie in another array, and take the positions from `first` on."""

    shard: Shard
    shift: int  # from a row's place in the segment's own array to that in this one
    first: int

    def beside(self, block: HostArray, span: range) -> HostArray:
        own = self.shard.read(range(span.start + self.shift, span.stop + self.shift))
        return _spliced(block, self.first, own)


@dataclass(frozen=True)
class Segment:
    """A segment is rows of one array: all those of `span`, or those that the sieve keeps."""

    shard: Shard
    span: range
    rows: int
    sieve: Sieve | None = None
    # The table's columns whose codes come last in the array, and those read as their codes.
    long: tuple[int, ...] = ()
    coded: tuple[int, ...] = ()
    first_row: int = 0  # the number of the span's first row in the table that was sifted
    bounds: tuple[tuple[int, float, float], ...] = ()  # see `Table.blanked`
    added: AddedColumns | None = None

    @classmethod
    def whole(cls, shard: Shard, long: tuple[int, ...] = ()) -> "Segment":
        return cls(shard, range(shard.rows), shard.rows, long=long)

    def part(self, span: range) -> "Segment":
        return replace(self, span=span, rows=len(span))

    def read(self, rows: slice) -> HostArray:
        if self.sieve is None:
            return self._read(self.span[rows])
        block = self._read(self.span)
        return block[self.sieve(block, self.first_row)][rows]

    def place(self, row: int) -> int:
        """Give the place in the array of one of the segment's rows."""
        if self.sieve is None:
            return self.span[row]
        kept = np.flatnonzero(self.sieve(self._read(self.span), self.first_row))
        return self.span[int(kept[row])]

    def _read(self, span: range) -> HostArray:
        block = self.shard.read(span)
        if self.long:
            block, codes = np.hsplit(block, [-len(self.long)])
            for column in set(self.coded) & set(self.long):
                block[:, column] = codes[:, self.long.index(column)]
            block = np.ascontiguousarray(block)
        return _blanked(self.added.beside(block, span) if self.added else block, self.bounds)


@dataclass(frozen=True)
class Table:
    """A table is its columns' descriptions and its rows, in segments or held in memory."""

    columns: tuple[Column, ...]
    segments: tuple[Segment, ...] = ()
    held: HostArray | None = None

    @cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate((segment.rows for segment in self.segments), initial=0))

    @property
    def rows(self) -> int:
        return self._starts[-1] if self.held is None else len(self.held)

    @property
    def chunk_rows(self) -> int:
        return chunk_rows(len(self.columns))

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def filled(self) -> list[int]:
        """The positions of the columns that were read, and have values."""
        return [
            p for p, column in enumerate(self.columns) if column.kind not in ("ignored", "empty")
        ]

    @property
    def stored_bytes(self) -> int:
        return sum(shard.edges[-1] for shard in {segment.shard for segment in self.segments})

    def __add__(self, below: "Table") -> "Table":
        if not (self.rows and below.rows):
            return self if self.rows else below
        columns = tuple(a + b for a, b in zip(self.columns, below.columns, strict=True))
        return Table(columns, self.segments + below.segments)

    def with_texts_of(self, other: "Table") -> "Table":
        """Give the table whose columns also know the words of another's rows."""
        pairs = zip(self.columns, other.columns, strict=True)
        own = (replace(a, lexicon=a.texts + b.texts) if a.worded else a for a, b in pairs)
        return replace(self, columns=tuple(own))

    def judged(self) -> "Table":
        return replace(self, columns=tuple(column.judged(self.rows) for column in self.columns))

    def coded(self, columns: Sequence[int]) -> "Table":
        """Give the table in which these columns hold `integers.code` of each number."""
        if not any(segment.long for segment in self.segments):
            return self
        return replace(self, segments=tuple(replace(s, coded=(*columns,)) for s in self.segments))

    def blanked(self, column: int, low: float, high: float) -> "Table":
        """Give the table in which a column has gaps for the values that are not between these."""
        bounds, columns = ((column, low, high),), list(self.columns)
        columns[column] = replace(columns[column], gaps=max(columns[column].gaps, 1))
        segments = tuple(replace(s, bounds=s.bounds + bounds) for s in self.segments)
        held = None if self.held is None else _blanked(self.held, bounds)
        return Table(tuple(columns), segments, held)

    def with_columns(
        self, first: int, columns: Sequence[Column], values: Shard | HostArray
    ) -> "Table":
        """Give the unsifted table with these columns from a position on, over any that it has."""
        own = (*self.columns[:first], *columns, *self.columns[first + len(columns) :])
        if not isinstance(values, Shard):
            return Table(
                own, held=values if self.held is None else _spliced(self.held, first, values)
            )
        segments = (
            replace(segment, added=AddedColumns(values, start - segment.span.start, first))
            for segment, start in zip(self.segments, self._starts, strict=False)
        )
        return Table(own, tuple(segments))

    def position(self, wanted: str | int, setting: str) -> int:
        added = sum(column.role in ("folder", "lag") for column in self.columns)
        return words.position(self.names, wanted, setting, added)

    def head(self, rows: int) -> "Table":
        """Give the first rows of a table that has not been sifted, or all rows of any."""
        if rows == self.rows:
            return self
        kept = (
            segment.part(span)
            for segment, start in zip(self.segments, self._starts, strict=False)
            if (span := segment.span[: max(0, rows - start)])
        )
        return replace(self, segments=tuple(kept))

    def after(self, rows: int) -> "Table":
        """Leave out the first rows of a table that has not been sifted."""
        later = self.segments_of(range(rows, self.rows))
        kept = (segment.part(segment.span[max(0, rows - start) :]) for start, segment in later)
        return replace(self, segments=tuple(kept))

    def sifted(self, *sieves: Sieve) -> list["Table"]:
        """Give a table of the segments' rows that each sieve keeps, at the cost of one reading."""
        spans = [
            replace(segment.part(span), first_row=start + span.start - segment.span.start)
            for segment, start in zip(self.segments, self._starts, strict=False)
            for span in cut(segment.span, self.chunk_rows)
        ]

        def kept(part: Segment) -> list[Segment]:
            block = part.read(slice(None))
            counts = ((sieve, int(sieve(block, part.first_row).sum())) for sieve in sieves)
            return [replace(part, rows=rows, sieve=sieve) for sieve, rows in counts]

        with ThreadPoolExecutor(_SIFTERS) as threads:
            found = zip(*threads.map(kept, spans), strict=True)
        return [replace(self, segments=tuple(s for s in some if s.rows)) for some in found]

    def in_segments(self) -> "Table":
        """Give rows in memory the form of those in the cache, which can be sifted and joined."""
        if (held := self.held) is None:
            return self
        shard = HeldShard(
            Path(secrets.token_hex(8)), len(held), held.shape[1], len(held), (0,), held
        )
        return Table(self.columns, (Segment.whole(shard),))

    def holding(self, rows: int) -> "Table":
        """Give the table with its first rows in memory, for a task that reads them many times."""
        return replace(self, held=self.read(range(rows)))

    def read(self, rows: range) -> HostArray:
        if self.held is not None:
            return self.held[rows.start : rows.stop]
        parts = [
            segment.read(slice(max(0, rows.start - start), rows.stop - start))
            for start, segment in self.segments_of(rows)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def spans(self, rows: int | None = None, most: int | None = None) -> list[range]:
        """Cut the first `rows`, or all, into chunks. Give all, or at `most` evenly spaced ones."""
        spans = cut(range(self.rows if rows is None else rows), self.chunk_rows)
        return spans[:: -(-len(spans) // most)] if most else spans

    def chunks(self, rows: int | None = None) -> Iterator[tuple[int, HostArray]]:
        """Read the first `rows`, or all, a chunk at a time, each with its first row's number."""
        return ((span.start, self.read(span)) for span in self.spans(rows))

    def sample(self) -> HostArray:
        """Read evenly spaced rows of evenly spaced chunks. A small table is taken whole."""
        spans = self.spans(most=SAMPLE_CHUNKS)
        step = -(-sum(map(len, spans)) * len(self.columns) // _SAMPLE_CELLS)
        return np.concatenate([self.read(span)[::step].copy() for span in spans])

    def row_of(self, sifted: "Table", row: int) -> int | None:
        """Find which row of this unsifted table became that row of a sifted one, if any did."""
        [(first, segment)] = sifted.segments_of(range(row, row + 1))
        place = segment.place(row - first)
        for own, start in zip(self.segments, self._starts, strict=False):
            if own.shard == segment.shard and place in own.span:
                return start + own.span.index(place)
        return None

    def segments_of(self, rows: range) -> tuple[tuple[int, Segment], ...]:
        """Find the segments that have these rows, each with the number of its first row."""
        starts = self._starts
        places = slice(bisect.bisect(starts, rows.start) - 1, bisect.bisect_left(starts, rows.stop))
        return tuple(zip(starts[places], self.segments[places], strict=False))


def cut(rows: range, size: int) -> list[range]:
    """Cut rows into runs of this size. The last may be shorter."""
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def thinned(rows: HostArray, most: int) -> HostArray:
    """Keep evenly spaced rows, and at most so many."""
    return rows[:: -(-len(rows) // most) or 1]


def _spliced(block: HostArray, first: int, columns: HostArray) -> HostArray:
    return np.hstack([block[:, :first], columns, block[:, first + columns.shape[1] :]])


def _blanked(block: HostArray, bounds: Sequence[tuple[int, float, float]]) -> HostArray:
    for column, low, high in bounds:
        block = block.copy()
        block[outside(block[:, column], (low, high)), column] = np.nan
    return block


def joined(tables: Sequence[Table]) -> Table:
    """Stack tables by halves, so that each file does not copy the categories of all before it."""
    half = len(tables) // 2
    return joined(tables[:half]) + joined(tables[half:]) if half else tables[0]
