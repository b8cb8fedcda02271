"""These settings say how to read a file, where that cannot be told from the file."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pipeline.settings.checks import columns, one_of, refusal, whole
from pipeline.settings.defaults import DefaultText, is_given

FORMATS = ("csv", "arff", "parquet", "libsvm", "npy", "zarr", "feather", "jsonl", "excel", "root")
# The settings that list columns, and the kind that each gives them.
KINDS = {
    "numbers": "number",
    "categories": "category",
    "cased": "cased",
    "text": "text",
    "dates": "date",
    "ignore": "ignored",
}
_Columns = Sequence[str | int]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """These settings say how to read a table's files.

    Whatever is left out is found from the first rows. See docs/reference/settings.md.
    """

    format: str | None = None
    encoding: str = DefaultText("utf-8-sig")
    skip_lines: int | None = None
    header: bool | None = None
    delimiter: str | None = None
    quote: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    missing: Sequence[str] | None = None
    numbers: _Columns = ()
    categories: _Columns = ()
    cased: _Columns = ()
    text: _Columns = ()
    dates: _Columns = ()
    ignore: _Columns = ()
    sheet: str | None = None
    tree: str | None = None

    def __post_init__(self) -> None:
        one_of(self, "format", None, *FORMATS)
        one_of(self, "header", None, True, False)
        one_of(self, "decimal", None, ".", ",")
        one_of(self, "quote", None, '"', "'", "")
        whole(self, "skip_lines", 0)
        if self.date_format is not None and "%" not in str(self.date_format):
            raise refusal(self, "date_format", "a format such as %d/%m/%Y")
        self._check_text()
        for name in ("sheet", "tree"):  # a name such as 2026 may come as a number
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(value))
        for name in ("missing", *KINDS):
            if isinstance(value := getattr(self, name), str | int | float):
                object.__setattr__(self, name, (value,))
        if self.missing is not None:
            object.__setattr__(self, "missing", tuple(map(str, self.missing)))
        for name in KINDS:
            if getattr(self, name):
                columns(self, name)
            else:
                object.__setattr__(self, name, ())

    def over(self, usual: "Reading") -> "Reading":
        """Return these settings, with those of `usual` wherever these are left out."""
        given = {k: value for k, value in vars(self).items() if is_given(value) and value != ()}
        return replace(usual, **given)

    def _check_text(self) -> None:
        mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(self.delimiter), self.delimiter)
        if mark is not None and not (len(str(mark).encode()) == 1 and str(mark) not in "\"'\r\n"):
            raise refusal(self, "delimiter", "tab, space, or one ASCII character")
        object.__setattr__(self, "delimiter", mark)
        try:
            codecs.lookup(str(self.encoding))
            "".encode(self.encoding)
        except (LookupError, TypeError):
            raise refusal(self, "encoding", "a name such as utf-8, utf-16 or cp1252") from None
