"""A table holds each text as a code. A column's lexicon gives back the words of its codes."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.data.cache import shards
from pipeline.data.text.letters import folded
from pipeline.numerics.arrays import HostArray
from pipeline.system import storage
from pipeline.system.storage import Place

PAGE_BYTES = 2**22
_ANCHORS = 16


@dataclass(frozen=True, eq=False)
class Page:
    """A page has the folded texts of some neighbouring rows, with their codes."""

    codes: HostArray
    texts: pa.Array

    @property
    def count(self) -> int:
        return len(self.codes)

    @cached_property
    def length(self) -> int:
        """The bytes of all its texts."""
        return int(pc.sum(pc.binary_length(self.texts)).as_py() or 0)

    @property
    def anchors(self) -> tuple[float, ...]:
        """A few of its codes, by which the page is found without being read."""
        return tuple(self.codes[:: self.count // _ANCHORS + 1].tolist())

    def opened(self) -> "Page":
        return self

    def places(self, codes: HostArray) -> HostArray:
        """Find each code's place on the page, or -1."""
        order, rising = self._sorted
        found = rising[:-1].searchsorted(codes)
        return np.where(rising[found] == codes, order[found], -1)

    def written(self, path: Place) -> "StoredPage":
        table, sink = pa.table({"code": self.codes, "text": self.texts}), pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
            stream.write(table)
        storage.write(path, content := sink.getvalue().to_pybytes(), durable=False)
        about = len(content), zlib.crc32(content), self.count, self.length, self.anchors
        return StoredPage(path, *about)

    @cached_property
    def _sorted(self) -> tuple[HostArray, HostArray]:
        return (order := self.codes.argsort()), self.codes[order]


@dataclass(frozen=True)
class StoredPage:
    """This is a page in the cache, in the folder of the array that has its rows."""

    path: Place
    size: int  # of its file
    checksum: int
    count: int
    length: int
    anchors: tuple[float, ...]

    @property
    def name(self) -> str:
        """Its path within the cache's entry."""
        return f"{self.path.parent.name}/{self.path.name}"

    def opened(self) -> Page:
        return _read(self)


@lru_cache(4)
def _read(page: StoredPage) -> Page:
    if zlib.crc32(content := storage.read(page.path) or b"") != page.checksum:
        raise shards.damage(page.path.parent)
    options = pa.ipc.IpcReadOptions(use_threads=False)
    codes, texts = pa.ipc.open_stream(content, options=options).read_next_batch().columns
    return Page(codes.to_numpy(), texts)


@dataclass(frozen=True, eq=False)
class Lexicon:
    """A lexicon is one column's pages, in the order of its rows."""

    pages: tuple[Page | StoredPage, ...] = ()
    # The texts of the last rows that lay far apart. Such a sample is asked for again and again.
    _gathered: list[Page] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, texts: Mapping[float, str]) -> "Lexicon":
        """Make it from texts by their codes."""
        words = pa.array(map(folded, texts.values()), pa.large_string())
        return cls((Page(np.array([*texts], float), words),) if texts else ())

    def __add__(self, later: "Lexicon") -> "Lexicon":
        return Lexicon(self.pages + later.pages)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lexicon, (self.pages,)

    @cached_property
    def mean_length(self) -> float:
        """The bytes of the average text."""
        return sum(p.length for p in self.pages) / max(sum(p.count for p in self.pages), 1)

    def texts(self, codes: HostArray) -> pa.Array:
        """Give the text of each code, and "" for a gap."""
        parts, places = [pa.array([""], pa.large_string())], np.zeros(len(codes), int)
        wanted = np.flatnonzero(~np.isnan(codes))
        pages = self._likeliest(codes)
        while len(wanted):
            own = (page := next(pages)).places(codes[wanted])
            if (found := own >= 0).any():
                places[wanted[found]] = sum(map(len, parts)) + np.arange(found.sum())
                parts, wanted = [*parts, page.texts.take(own[found])], wanted[~found]
        texts = pa.concat_arrays(parts).take(places)
        if len(parts) > 8:
            self._gathered[:] = [Page(codes, texts)]
        return texts

    def as_dict(self) -> dict[float, str]:
        """Give all its texts, by their codes."""
        pages = (page.opened() for page in self.pages)
        pairs = (zip(page.codes.tolist(), page.texts.to_pylist(), strict=True) for page in pages)
        return dict(chain.from_iterable(pairs))

    def spilled(self, path: Place, least: int = 0) -> "Lexicon":
        """Write the pages in memory to files that begin as `path` does, if they are so long."""
        held = [page for page in self.pages if isinstance(page, Page)]
        if not held or sum(page.length for page in held) < least:
            return self
        stored = [page for page in self.pages if isinstance(page, StoredPage)]
        for page in _regrouped(held):
            stored.append(page.written(path.with_name(f"{path.name}-{len(stored)}")))
        return Lexicon(tuple(stored))

    def _likeliest(self, codes: HostArray) -> Iterator[Page]:
        """Open every page, beginning with those whose anchors are wanted, and their neighbours."""
        yield from self._gathered[:]
        order = np.arange(len(self.pages))
        if len(self.pages) > 2:
            owners, anchors = self._anchors
            hits = np.bincount(owners, np.isin(anchors, codes), len(order))
            order = np.argsort(-np.convolve(hits, [0.1, 1, 0.1], "same"), kind="stable")
        yield from (self.pages[number].opened() for number in order)
        raise LookupError("These rows' texts are not in the table that the model was given.")

    @cached_property
    def _anchors(self) -> tuple[HostArray, HostArray]:
        each = [page.anchors for page in self.pages]
        return np.arange(len(each)).repeat([*map(len, each)]), np.concatenate(each)


def _regrouped(pages: Sequence[Page]) -> Iterator[Page]:
    """Join pages without their repeats, and cut them into pages of about the usual length."""
    codes = np.concatenate([page.codes for page in pages])
    firsts = np.sort(np.unique(codes, return_index=True)[1])
    texts = pa.concat_arrays([page.texts for page in pages]).take(firsts)
    whole = Page(codes[firsts], texts)
    size = -(-whole.count // max(whole.length // PAGE_BYTES, 1))
    for start in range(0, whole.count, size):
        yield Page(whole.codes[start : start + size], texts.slice(start, size))
