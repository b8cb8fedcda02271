"""Read a ROOT file's TTree or RNTuple. Branches with one value for each entry are columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from pipeline.data import words
from pipeline.data.parsing.formats import reader, typed
from pipeline.data.parsing.formats.reader import UNREAD, Header
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")


def opened(file: File, reading: Reading) -> TypedReader:
    if file.compression:
        raise InputError("it is compressed. Unpack it first.")
    with _directory(file) as directory:
        kinds = directory.classnames(cycle=False)
        name = reader.chosen(
            [n for n, kind in kinds.items() if kind in _TREES], reading.tree, "tree"
        )
        tree = directory[name]
        branches, rows = tree.keys(recursive=False), tree.num_entries
    header = Header(tuple(map(words.tidy, branches)), typed=True)
    return TypedReader(header, typed.even_cuts(rows, len(branches)), partial(_slices, file, name))


@contextmanager
def _directory(file: File) -> Iterator[Any]:
    uproot = reader.extra("uproot", "root")
    with (
        file.fs.open(file.path, "rb") as stream,
        reader.understood("a ROOT file"),
        uproot.open(stream, array_cache=None, use_threads=False) as directory,
    ):
        yield directory


def _slices(
    file: File, name: str, rows: range, positions: Sequence[int], size: int
) -> Iterator[Sequence[pa.Array]]:
    with _directory(file) as directory:
        branches = directory[name].values(recursive=False)
        for start in range(0, len(rows), size):
            yield [
                _column(branches[position], rows[start : start + size]) for position in positions
            ]


def _column(branch: Any, rows: range) -> pa.Array:
    import awkward
    import uproot

    try:
        values = branch.array(entry_start=rows.start, entry_stop=rows.stop)
    except (
        uproot.interpretation.identify.UnknownInterpretation,
        uproot.interpretation.objects.CannotBeAwkward,
    ):
        return pa.nulls(len(rows), UNREAD)
    return awkward.to_arrow(values, extensionarray=False)
