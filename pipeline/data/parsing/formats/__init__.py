"""Open a reader for any kind of file. All give columns as Arrow arrays, a batch at a time."""

from collections.abc import Callable, Sequence

from pipeline.data.parsing.formats import (
    arff,
    delta,
    excel,
    feather,
    jsonl,
    libsvm,
    npy_and_zarr,
    parquet,
    root,
    text,
)
from pipeline.data.parsing.formats.partitioned import with_folders
from pipeline.data.parsing.formats.reader import Reader
from pipeline.data.sources import listing
from pipeline.data.sources.locate import File
from pipeline.errors import InputError
from pipeline.settings import Reading

_OTHERS = (".xls", ".xlsb", ".ods", ".orc", ".avro", ".tar", ".tgz", ".npz", ".h5", ".pkl")


def opened(file: File, reading: Reading, expected: Sequence[str] = ()) -> Reader:
    """Open a file's reader. `expected` are the names that a header would be likely to have."""
    if file.logged:
        return delta.opened(file, file.logged)
    if not reading.format and (suffix := listing.suffix(file.path)) in _OTHERS:
        raise InputError(f"{suffix} is not a format that is read. Save it as CSV or Parquet.")
    kind = reading.format or file.format or _by_content(file, reading)
    if file.compression and kind in ("feather", "root", "npy"):
        raise InputError("it is compressed. Unpack it first.")
    readers: dict[str, Callable[[], Reader]] = {
        "csv": lambda: text.CsvReader.opened(file, reading, expected),
        "arff": lambda: arff.ArffReader.opened(file, reading),
        "libsvm": lambda: libsvm.LibsvmReader.opened(file, reading),
        "jsonl": lambda: jsonl.JsonReader.opened(file, reading, expected),
        "parquet": lambda: parquet.opened(file, expected),
        "feather": lambda: feather.opened(file, expected),
        "excel": lambda: excel.opened(file, reading, expected),
        "root": lambda: root.opened(file, reading),
        "npy": lambda: npy_and_zarr.npy(file),
        "zarr": lambda: npy_and_zarr.from_zarr(file),
    }
    return with_folders(readers[kind](), file, expected)


def _by_content(file: File, reading: Reading) -> str:
    if jsonl.looks_so(file, reading):
        return "jsonl"
    return "libsvm" if libsvm.looks_so(file, reading) else "csv"
