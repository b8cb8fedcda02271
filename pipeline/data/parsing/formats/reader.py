"""Define what the reader of every format offers."""

import csv
import importlib
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from pipeline.data import words
from pipeline.data.column import MAX_COLUMNS, Form
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.system import retries
from pipeline.system.redaction import shown

_T = TypeVar("_T")
# Of the file, for one task.
PIECE_BYTES = 2**27
# The type of a column that holds no plain values. Like any list, it is ignored.
UNREAD = pa.list_(pa.null())
_DAMAGE = (OSError, EOFError, pa.ArrowException, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Header:
    """A header is what a file tells of its columns, before any row is converted."""

    names: tuple[str, ...]
    named: bool = True  # or the names are made up
    declared: Mapping[int, str] = field(default_factory=dict)  # kinds, by position
    notes: tuple[str, ...] = ()
    commas_likely: bool = False  # as decimal marks
    typed: bool = False  # whether the file tells text from numbers
    mixed: frozenset[int] = frozenset()  # columns of text that the file gave partly as numbers
    omits_gaps: bool = False  # a column that the file lacks may be all gaps
    sparse: bool = False  # a column that the file lacks is all zeros
    added: int = 0  # the last so many columns come from the names of the file's folders
    # Positions of columns that only label the rows. They are inputs only when asked for by name.
    coordinates: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        if not any(self.names):
            raise InputError("it has no columns. Check that it was saved whole.")
        check_width(len(self.names))
        names = _numbered(self.names)
        if new := [name for name, old in zip(names, self.names, strict=True) if name != old]:
            note = f"Names that come again are numbered: {words.listed(new)}."
            object.__setattr__(self, "names", names)
            object.__setattr__(self, "notes", (*self.notes, note))

    @classmethod
    def tidied(cls, names: Iterable[object], **known: Any) -> "Header":
        return cls(tuple(words.tidy(str(name)) for name in names), **known)

    @classmethod
    def lacking(cls, width: int, **known: Any) -> "Header":
        check_width(width)
        return cls(tuple(f"column_{i}" for i in range(width)), named=False, **known)


@dataclass(frozen=True)
class Batch:
    """A batch is some consecutive rows of a file, in the types that the file gives them."""

    rows: int
    columns: Mapping[int, pa.Array]  # by position in the file
    place: Callable[[int], str]  # such as "line 12"
    empty_rows: int = 0  # left out, as they had only separators or were notes below the table


class Reader(Protocol):
    """A reader gives one file's header, and its rows in batches."""

    @property
    def header(self) -> Header: ...

    def sample(self) -> Batch:
        """Read the first rows, if there are any."""

    def pieces(self) -> Sequence[Any]:
        """List stretches of the file that can be read side by side."""

    def batches(self, piece: Any, wanted: Mapping[int, Form | None]) -> Iterator[Batch]:
        """Read a piece, or for None the whole file. With no form, text is left as it is."""


class CutInQuotes(Exception):
    """A piece ended inside a quoted value, so this file must be read from its start."""


def _numbered(names: Sequence[str]) -> tuple[str, ...]:
    """Call the second `a` `a.1`, and the third `a.2`, as pandas does."""
    given, seen, new = set(names), Counter[str](), []
    for name in names:
        while seen[name] and f"{name}.{seen[name]}" in given:
            seen[name] += 1
        new.append(f"{name}.{seen[name]}" if name and seen[name] else name)
        seen[name] += 1
    return tuple(new)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"it has {columns:,} columns. Keep at most {MAX_COLUMNS:,}.")


def extra(module: str, name: str) -> Any:
    """Import a library that only the extra of this name installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"its format needs {module}. Install the extra, as with uv sync --extra {name}, "
            "or save the table as CSV or Parquet."
        ) from None


def chosen(names: Sequence[str], wanted: str | None, setting: str) -> str:
    """Pick the sheet or tree that the setting names, or else the file's only one."""
    if not names:
        raise InputError(f"it has no {setting} with rows. Check that it was saved whole.")
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and (position := words.find(names, wanted)) is not None:
        return names[position]
    problem = f"{len(names)} {setting}s" if wanted is None else f"no {setting} {wanted!r}"
    raise InputError(
        f"it has {problem}. Add --read {setting}=NAME, with one of: {words.listed(names, 40)}."
    )


@contextmanager
def understood(what: str) -> Iterator[None]:
    """Whatever a library raises for a damaged file becomes a message."""
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:
        raise InputError(f"it is not {what} ({error}). Save or copy it again.") from None


@contextmanager
def explained(file: File) -> Iterator[None]:
    """Whatever goes wrong in reading becomes a message that names the file."""
    try:
        yield
    except InputError as error:
        cause = str(error)
    except UnicodeError:
        cause = (
            "it is not UTF-8 text. Save it as UTF-8 CSV or as Parquet, or name its encoding, as in "
            "--read encoding=cp1252 or --read encoding=utf-16."
        )
    except csv.Error as error:
        cause = f"{error}. Look for a quotation mark left open."
    except PermissionError as error:
        cause = f"{error.strerror or 'access is denied'}. Check its permissions."
    except _DAMAGE as error:
        if retries.is_passing(error):
            raise
        cause = f"{shown(str(error)).rstrip('.')}. If it is damaged or cut short, copy it again."
    else:
        return
    raise InputError(f"Cannot read {file.name}: {cause}")


def attempted(file: File, read: Callable[[], _T]) -> _T:
    """Read something of a file, again after a passing fault, and explain any other."""
    return retries.retried(file.name, explained(file)(read))
