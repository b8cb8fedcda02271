"""Read a ROOT file's TTree or RNTuple. Each leaf with one value an entry is a column."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from pipeline.data.parsing.formats import reader, typed
from pipeline.data.parsing.formats.reader import UNREAD, Header
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File
from pipeline.data.table import cut
from pipeline.settings import Reading

_TREES = ("TTree", "TNtuple", "TNtupleD", "ROOT::RNTuple")
_RECORD_FIELD, _COLLECTION_BRANCHES = 2, (3, 4)  # as ROOT numbers them


@dataclass(frozen=True)
class _Leaf:
    """A leaf is the part of a tree that becomes one column."""

    name: str
    branch: Any
    member: str = ""  # of the branch's list of leaves


def opened(file: File, reading: Reading) -> TypedReader:
    with _directory(file) as directory:
        trees = [n for n, kind in directory.classnames(cycle=False).items() if kind in _TREES]
        name = reader.chosen(trees, reading.tree, "tree")
        tree = directory[name]
        names, rows = [leaf.name for leaf in _leaves(tree)], int(tree.num_entries)
    header = Header.tidied(names, typed=True)
    return TypedReader(header, typed.even_cuts(rows, len(names)), partial(_slices, file, name))


@contextmanager
def _directory(file: File) -> Iterator[Any]:
    uproot = reader.extra("uproot", "root")
    with (
        file.fs.open(file.path, "rb") as stream,
        reader.understood("a ROOT file"),
        uproot.open(stream, array_cache=None, use_threads=False) as directory,
    ):
        yield directory


def _leaves(parent: Any, path: str = "") -> Iterator[_Leaf]:
    """List the leaves under a tree or a split branch, with names such as `event.vertex.x`."""
    for branch in parent.values(recursive=False):
        # ROOT itself starts some names with those of the branches above.
        above, own = path.split(".") if path else [], branch.name.strip(".").split(".")
        shared = max(n for n in range(len(own)) if not n or above[-n:] == own[:n])
        name = ".".join(above + own[shared:])
        if members := _members(branch):
            yield from (_Leaf(f"{name}.{member}", branch, member) for member in members)
        elif branch.values(recursive=False) and _is_one_object(branch):
            yield from _leaves(branch, name)
        else:
            yield _Leaf(name, branch)


def _members(branch: Any) -> Sequence[str]:
    from uproot import AsDtype

    interpretation: Any = getattr(branch, "interpretation", None)
    return (interpretation.from_dtype.names or ()) if type(interpretation) is AsDtype else ()


def _is_one_object(branch: Any) -> bool:
    """Tell a split object from a split collection, whose leaves have several values an entry."""
    if hasattr(branch, "record"):  # a field of an RNTuple
        return bool(branch.record.struct_role == _RECORD_FIELD)
    return branch.member("fType", none_if_missing=True) not in _COLLECTION_BRANCHES


def _slices(
    file: File, name: str, rows: range, positions: Sequence[int], size: int
) -> Iterator[Sequence[pa.Array]]:
    with _directory(file) as directory:
        leaves = list(_leaves(directory[name]))
        for run in cut(rows, size):
            yield [_column(leaves[position], run) for position in positions]


def _column(leaf: _Leaf, rows: range) -> pa.Array:
    import awkward
    import uproot

    # An object that was not split is never a column, and uproot cannot decode every class.
    unsplit = isinstance(getattr(leaf.branch, "interpretation", None), uproot.AsObjects)
    if unsplit and leaf.branch.typename not in ("std::string", "TString"):
        return pa.nulls(len(rows), UNREAD)
    try:
        values = leaf.branch.array(entry_start=rows.start, entry_stop=rows.stop)
    except (
        uproot.interpretation.identify.UnknownInterpretation,
        uproot.interpretation.objects.CannotBeAwkward,
    ):
        return pa.nulls(len(rows), UNREAD)
    return awkward.to_arrow(values[leaf.member] if leaf.member else values, extensionarray=False)
