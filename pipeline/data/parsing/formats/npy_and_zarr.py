"""Read NumPy's .npy files and Zarr stores: a matrix, records, or a group of columns."""

import base64
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import xarray as xr
import zarr
from numpy.lib import format as npy_format

from pipeline.data.parsing.formats import typed
from pipeline.data.parsing.formats.reader import Header, understood
from pipeline.data.parsing.formats.typed import TypedReader
from pipeline.data.sources.locate import File, natural
from pipeline.data.table import cut
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray

_PICKLED = "it holds pickled objects, which could run code. Save it as Parquet."
_SCALES, _MARKS = {"scale_factor", "add_offset"}, {"_FillValue", "missing_value"}
_PACKING = {*_SCALES, *_MARKS, "_Unsigned"}
_Read = Callable[[range, Sequence[int]], Sequence[HostArray]]


def npy(file: File) -> TypedReader:
    with file.raw() as stream, understood("a .npy file"):
        first = npy_format.read_magic(stream) == (1, 0)
        header = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
        shape, by_column, dtype = header(stream, max_header_size=2**21)
        offset = stream.tell()
    if dtype.hasobject:
        raise InputError(_PICKLED)
    if file.size < offset + math.prod(shape) * dtype.itemsize:
        raise EOFError("it ends before its last row")
    read = partial(_from_npy, file, offset, shape, dtype, by_column and len(shape) == 2)
    return _typed(_header(shape, dtype), shape[0], read)


def from_zarr(file: File) -> TypedReader:
    with understood("a Zarr array or group"):
        _refuse_pickles(file)
        root: Any = zarr.open(_store(file), mode="r")
        stated = root.attrs.get("columns")
        if isinstance(root, zarr.Array):
            header = _header(root.shape, root.dtype, stated)
            return _typed(header, root.shape[0], partial(_from_matrix, file))
        group = _group(file)
    names = stated or sorted(map(str, group), key=natural)
    shapes: set[Any] = {group[name].shape if name in group else () for name in names}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
        raise InputError(
            "its arrays are not columns of one length. Give the path of one matrix inside it."
        )
    # They come last and count as added, so that they move no position.
    labels = [] if stated else _coordinates(group, names[0])
    places, names = range(len(names), len(names) + len(labels)), [*names, *labels]
    header = Header.tidied(names, added=len(labels), coordinates=frozenset(places), typed=True)
    return _typed(header, shape[0], partial(_from_group, file, names))


def _coordinates(group: Mapping[Any, Any], column: str) -> list[str]:
    """List the coordinates that xarray stored with one plain value for each row of the column."""
    if not isinstance(group, xr.Dataset):
        return []
    along = (
        str(name)
        for name, values in group.coords.items()
        if values.dims == group[column].dims
        and not isinstance(group.indexes.get(name), xr.CFTimeIndex)
    )
    return sorted(along, key=natural)


def _refuse_pickles(file: File) -> None:
    """Refuse an array that names Python's pickle as a codec, as Zarr 2 allows."""

    def checked(node: dict[str, Any]) -> None:
        if node.get("id") == "pickle":
            raise InputError(_PICKLED)

    for path in file.fs.find(file.path):
        if path.rpartition("/")[2] in (".zarray", ".zmetadata", "zarr.json"):
            json.loads(file.fs.cat_file(path), object_hook=checked)


def _header(shape: Sequence[int], dtype: np.dtype[Any], stated: Any = None) -> Header:
    names = dtype.names or stated
    if len(shape) not in (1, 2) or min(shape) < 0:
        raise InputError(f"its shape is {tuple(shape)}. Reshape it to rows × columns.")
    width = shape[1] if len(shape) == 2 else len(names or [0])
    if isinstance(names, list | tuple) and len(names) == width:
        return Header.tidied(names, typed=bool(dtype.names))
    return Header.lacking(width)


def _typed(header: Header, rows: int, read: _Read) -> TypedReader:
    return TypedReader(header, typed.even_cuts(rows, len(header.names)), partial(_slices, read))


def _slices(
    read: _Read, rows: range, positions: Sequence[int], size: int
) -> Iterator[Sequence[pa.Array]]:
    for run in cut(rows, size):
        with understood("a table of numbers, text and dates"):
            columns = [_arrow(column) for column in read(run, positions)]
        yield columns


def _arrow(column: HostArray) -> pa.Array:
    if column.dtype.kind in "STU":
        return pa.array(column.tolist(), pa.string())
    if column.dtype.kind == "M":
        column = column.astype("datetime64[us]")
    return pa.array(column.astype(column.dtype.newbyteorder("=")), from_pandas=True)


def _columns(block: HostArray, positions: Sequence[int]) -> list[HostArray]:
    if names := block.dtype.names:
        return [block[names[position]] for position in positions]
    return [block.reshape(len(block), -1)[:, position] for position in positions]


def _from_npy(
    file: File,
    offset: int,
    shape: Sequence[int],
    dtype: np.dtype[Any],
    by_column: bool,
    rows: range,
    positions: Sequence[int],
) -> list[HostArray]:
    with file.raw() as stream:

        def items(first: int, count: int) -> HostArray:
            stream.seek(offset + first * dtype.itemsize)
            return np.frombuffer(stream.read(count * dtype.itemsize), dtype)

        if by_column:
            return [items(position * shape[0] + rows.start, len(rows)) for position in positions]
        width = math.prod(shape[1:])
        block = items(rows.start * width, len(rows) * width)
    return _columns(block.reshape(-1, *shape[1:]), positions)


def _store(file: File) -> Any:
    return file.path if "local" in file.fs.protocol else file.fs.get_mapper(file.path)


def _group(file: File) -> Mapping[Any, Any]:
    """Open a group's arrays, through xarray if it wrote them, to get times and booleans back."""
    try:
        return xr.open_dataset(_store(file), engine="zarr", consolidated=False, cache=False)
    except KeyError:  # the arrays do not name their dimensions
        return dict(zarr.open_group(_store(file), mode="r").arrays())


def _from_matrix(file: File, rows: range, positions: Sequence[int]) -> list[HostArray]:
    matrix = zarr.open_array(_store(file), mode="r")
    return _columns(_unpacked(matrix, rows), positions)


def _from_group(
    file: File, names: Sequence[str], rows: range, positions: Sequence[int]
) -> list[HostArray]:
    group = _group(file)
    return [_unpacked(group[names[position]], rows) for position in positions]


def _unpacked(array: Any, rows: range) -> HostArray:
    """Read rows, and undo the scale, offset and marks for gaps that the CF conventions describe."""
    stored = np.asarray(array[rows.start : rows.stop])
    if not isinstance(array, zarr.Array) or stored.dtype.kind not in "iuf":
        return stored
    packing: dict[str, Any] = {name: array.attrs[name] for name in _PACKING & set(array.attrs)}
    # xarray keeps its mark as the fill value in format 2, and a float's as base 64 in format 3.
    if "_ARRAY_DIMENSIONS" in array.attrs and array.fill_value is not None:
        packing.setdefault("_FillValue", array.fill_value)
    if isinstance(mark := packing.get("_FillValue"), str):
        encoded = mark.endswith("=")
        packing["_FillValue"] = np.frombuffer(base64.b64decode(mark))[0] if encoded else float(mark)
    for name in packing.keys() & _SCALES:
        packing[name] = float(packing[name])
    for name in packing.keys() & _MARKS if stored.dtype.kind == "f" else ():
        packing[name] = np.asarray(packing[name], stored.dtype)
    packed = xr.Dataset({"values": (("row", "column")[: stored.ndim], stored, packing)})
    return xr.decode_cf(packed)["values"].to_numpy()
