"""Store rows of float64 as a Zarr array of one shard: a single file of compressed chunks.

Zarr's own writer holds a whole shard in memory and must know its shape first. This one streams.
A read is one request for a range of bytes, which matters on an object store.
Arrow IPC would not do: it has no checksums, and does not tell where a batch lies in its file.
"""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numcodecs import CRC32C, Blosc, blosc

from pipeline.data.cache import nearby
from pipeline.errors import JobError
from pipeline.numerics.arrays import HostArray
from pipeline.system import storage
from pipeline.system.storage import ZARR_MARK, Place

# In the folder above a table's arrays. Without it, the table is ingested again.
DESCRIPTION = "table.json"
_CHUNK_ROWS = 65_536
_CHUNK_CELLS = 2**22
_FILE = "c.0.0"
_BLOSC, _CRC = Blosc("lz4", 1, Blosc.SHUFFLE), CRC32C()
blosc.use_threads = False  # every core has a worker


@dataclass(frozen=True)
class Shard:
    """A shard is one file of a cached table, from which any span of rows can be read."""

    path: Place
    rows: int
    width: int
    chunk_rows: int
    # Where each chunk starts in the file, and where the last one ends.
    edges: tuple[int, ...] = field(compare=False, repr=False)

    def read(self, span: range) -> HostArray:
        size = self.chunk_rows
        first, stop = span.start // size, -(-span.stop // size)
        chunks = np.empty((stop - first, size, self.width))
        remote = not storage.is_local(self.path)
        absent = [
            number
            for number, chunk in enumerate(chunks, first)
            if not (remote and _decoded(nearby.read(self._name(number)), chunk))
        ]
        for number, packed in self._fetched(absent):
            if not _decoded(packed, chunks[number - first]):
                raise damage(self.path)
            if remote:
                nearby.keep(self._name(number), packed)
        return chunks.reshape(-1, self.width)[span.start - first * size :][: len(span)]

    def is_among(self, sizes: Mapping[str, int]) -> bool:
        """Tell whether the shard's file has its full length in this listing of its entry."""
        return sizes.get(f"{self.path.name}/{_FILE}") == self.edges[-1] + 16 * len(self.edges[1:])

    def describe(self, attributes: Mapping[str, Any]) -> None:
        """Write Zarr's metadata. This comes last, as it makes the file count as an array."""
        plain = {"name": "bytes", "configuration": {"endian": "little"}}
        packing = {"cname": "lz4", "clevel": 1, "shuffle": "shuffle", "typesize": 8, "blocksize": 0}
        sharding = {
            "chunk_shape": [self.chunk_rows, self.width],
            "codecs": [plain, {"name": "blosc", "configuration": packing}, {"name": "crc32c"}],
            "index_codecs": [plain],
        }
        padded = [max(1, len(self.edges) - 1) * self.chunk_rows, self.width]
        array = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [self.rows, self.width],
            "data_type": "float64",
            "fill_value": "NaN",
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": padded}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": attributes,
        }
        storage.write(self.path / ZARR_MARK, json.dumps(array).encode(), durable=False)

    def _fetched(self, numbers: Sequence[int]) -> list[tuple[int, memoryview]]:
        """Read these chunks as they are stored, in one request."""
        if not numbers:
            return []
        edges, start = self.edges, self.edges[numbers[0]]
        content = storage.read(self.path / _FILE, range(start, edges[numbers[-1] + 1]))
        view = memoryview(content or b"")
        return [(n, view[edges[n] - start : edges[n + 1] - start]) for n in numbers]

    def _name(self, number: int) -> str:
        return f"{self.path}/{self.edges[number : number + 2]}"


def damage(array: Place) -> JobError:
    """Make the error for an array whose files cannot be read, and have it ingested again."""
    entry = array.parent
    if not storage.exists(entry):
        return JobError(
            f"The cache entry {entry} is gone, or a worker cannot see it. "
            "Give --cache-dir a place that every worker has."
        )
    storage.remove(array / ZARR_MARK)
    storage.remove(entry / DESCRIPTION)
    return JobError(f"The cache entry {entry} is damaged. The next run ingests it again.")


def write(path: Place, blocks: Iterable[HostArray], width: int, first: bool = True) -> Shard:
    """Write blocks of any length, holding about one chunk in memory.

    Only a table's `first` array has chunks that line up with its blocks. The others get shorter
    ones, so that a block inflates little more than its own rows.
    """
    size, rows, edges = chunk_rows(width) // (1 if first else 4), 0, [0]
    with storage.stream(path / _FILE) as file:
        for chunk in _regrouped(blocks, size):
            size, rows = size if rows else len(chunk), rows + len(chunk)
            if len(chunk) < size:
                chunk = np.pad(chunk, [(0, size - len(chunk)), (0, 0)])
            packed = bytes(_CRC.encode(_BLOSC.encode(np.ascontiguousarray(chunk, "<f8"))))
            file.write(packed)
            edges.append(edges[-1] + len(packed))
        file.write(np.column_stack([edges[:-1], np.diff(edges)]).astype("<u8").tobytes())
    return Shard(path, rows, width, size, tuple(edges))


def chunk_rows(width: int) -> int:
    rows: int = min(_CHUNK_ROWS, 2 ** (_CHUNK_CELLS // width).bit_length() // 2)
    return rows


def _decoded(packed: bytes | memoryview | None, chunk: HostArray) -> bool:
    """Fill a chunk from its stored bytes, and tell whether they were whole."""
    try:
        _BLOSC.decode(_CRC.decode(packed or b""), chunk)
    except (ValueError, RuntimeError):
        return False
    return True


def _regrouped(blocks: Iterable[HostArray], size: int) -> Iterator[HostArray]:
    held: list[HostArray] = []
    for block in blocks:
        held.append(block)
        if (count := sum(map(len, held))) >= size:
            rows, whole = np.concatenate(held), count - count % size
            yield from np.split(rows[:whole], whole // size)
            held = [rows[whole:]]
    if sum(map(len, held)):
        yield np.concatenate(held)
