"""Compiled loops over binned rows: the slot of each row in a grid, and sums by slot.

`bins` is inputs × rows. A grid's `cuts` have the columns that `grid.Cells` describes. Tables
of values are C-contiguous float32, and have one column or a multiple of `LANES`.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic, register_jitable

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.compiling import jit
from pipeline.numerics.simd import prefer_wide_vectors

LANES, MOVED = 4, 16
_STRIP = 4096  # rows whose slots stay in the first cache while every cut adds to them
_u32, _u64, _f32 = np.uint32, np.uint64, np.float32
_Function = TypeVar("_Function", bound=Callable[..., object])


def compiled(function: _Function) -> _Function:
    """Compile a loop that frees the GIL, and may add in any order."""
    flags = {"reassoc", "contract", "nsz", "arcp"}
    return jit(nogil=True, fastmath=flags, error_model="numpy")(function)


def portable(function: _Function) -> _Function:
    """Compile a function where compiled code calls it, and leave it as it is for Python."""
    return register_jitable(function)


def _inlined(function: _Function) -> _Function:
    return cast(_Function, njit(inline="always")(function))


def _vector_addition(_typing: Any, total: Any, _at: Any, added: Any, _start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, places = ir.VectorType(ir.FloatType(), LANES).as_pointer(), []
        for k in 0, 2:
            array = context.make_array(signature.args[k])(context, builder, arguments[k])
            places.append(builder.bitcast(builder.gep(array.data, [arguments[k + 1]]), vector))
        result = builder.fadd(*(builder.load(place, align=4) for place in places))
        builder.store(result, places[0], align=4)
        return context.get_dummy_value()

    return types.none(total, types.intp, added, types.intp), generate


# _add(a, i, b, j) is a.flat[i : i + LANES] += b.flat[j : j + LANES], as one instruction. LLVM does
# not vectorise so short a loop by itself.
_add: Any = intrinsic(_vector_addition)


def _transposition(_typing: Any, table: Any, columns: Any, _first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows, into = (
            context.make_array(signature.args[k])(context, builder, arguments[k]) for k in (0, 1)
        )
        first, length = arguments[2], builder.extract_value(into.shape, 1)

        def place(array: Any, row: Any, width: Any, column: Any, size: int) -> Any:
            at = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
            return builder.bitcast(at, ir.VectorType(ir.FloatType(), size).as_pointer())

        source = place(rows, first, first.type(LANES), first.type(0), LANES * MOVED)
        values = builder.load(source, align=4)
        builder.store(ir.Constant(values.type, None), source, align=4)
        for k in range(LANES - 1):
            lanes = ir.Constant(
                ir.VectorType(ir.IntType(32), MOVED), [*range(k, LANES * MOVED, LANES)]
            )
            target = place(into, first.type(k), length, first, MOVED)
            builder.store(builder.shuffle_vector(values, values, lanes), target, align=4)
        return context.get_dummy_value()

    return types.none(table, columns, types.intp), generate


# move_to_columns(a, b, i) is b[:, i : i + MOVED] = a[i : i + MOVED, :3].T for a table of `LANES`
# columns, whose rows it then zeroes. LLVM's own code for it took most of a screening's time.
move_to_columns: Any = intrinsic(_transposition)


@compiled
def count_below(edges: HostArray, values: HostArray) -> HostArray:
    """Give `np.searchsorted(edges, values)`, without its mispredicted branches. NaN gives 0."""
    found = np.zeros(len(values), _u32)
    for start in range(0, len(values) * (len(edges) > 0), _STRIP):
        low, strip, size = found[start : start + _STRIP], values[start : start + _STRIP], len(edges)
        while size > 1:
            half = _u32(size // 2)
            for i in range(len(low)):
                low[i] += half * _u32(edges[_u32(low[i] + half - _u32(1))] < strip[i])
            size -= size // 2
        for i in range(len(low)):
            low[i] += _u32(edges[low[i]] < strip[i])
    return found


@compiled
def find_slots(bins: HostArray, cuts: HostArray, shift: int | np.int64, slots: HostArray) -> None:
    """Write the slots of the first len(slots) rows in one grid, by the formula of `grid.Cells`."""
    prefer_wide_vectors()
    for start in range(0, len(slots), _STRIP):
        strip = slots[start : start + _STRIP]
        strip[:] = 0
        for c in range(len(cuts)):
            own = bins[cuts[c, 0]][start : start + _STRIP]
            slope, offset, parts, stride = cuts[c, 1], cuts[c, 2], cuts[c, 3], cuts[c, 4]
            if parts == 2:  # the commonest cut needs no long product
                for i in range(len(strip)):
                    upper = _u32(slope * _u32(own[i]) + offset) >= _u32(2**31)
                    added = (stride if upper else _u32(0)) if own[i] else _u32(parts * stride)
                    strip[i] = _u32(strip[i] + added)
            elif parts < 2**16:  # the long product in two halves, which keeps to 32-bit lanes
                for i in range(len(strip)):
                    angle = _u32(slope * _u32(own[i]) + offset)
                    lower = _u32(_u32(_u32(angle & _u32(0xFFFF)) * parts) >> _u32(16))
                    part = _u32(_u32(_u32(_u32(angle >> _u32(16)) * parts) + lower) >> _u32(16))
                    strip[i] = _u32(strip[i] + _u32((part if own[i] else parts) * stride))
            else:
                for i in range(len(strip)):
                    angle = _u32(slope * _u32(own[i]) + offset)
                    part = _u32((_u64(angle) * _u64(parts)) >> _u64(32))
                    strip[i] = _u32(strip[i] + (part if own[i] else parts) * stride)
        for i in range(len(strip) if shift else 0):
            strip[i] = _u32(strip[i] >> _u32(shift))


@_inlined
def _add_rows(
    slots: HostArray, rows: HostArray, table: HostArray, width: int, into_table: bool
) -> None:
    for i in range(len(rows)):
        for k in range(width // LANES):
            in_table, in_rows = width * np.intp(slots[i]) + LANES * k, width * i + LANES * k
            if into_table:
                _add(table, in_table, rows, in_rows)
            else:
                _add(rows, in_rows, table, in_table)


@_inlined
def _add_unrolled(slots: HostArray, rows: HostArray, table: HostArray, into_table: bool) -> None:
    """A width that is known when the loop is compiled makes it about twice as fast."""
    width = rows.shape[1]
    if width == LANES:
        _add_rows(slots, rows, table, LANES, into_table)
    elif width == 2 * LANES:
        _add_rows(slots, rows, table, 2 * LANES, into_table)
    elif width == 4 * LANES:
        _add_rows(slots, rows, table, 4 * LANES, into_table)
    else:
        _add_rows(slots, rows, table, width, into_table)


@compiled
def add_by_slot(slots: HostArray, rows: HostArray, table: HostArray) -> None:
    """Do table[slots[i]] += rows[i] for every row. Their width is a multiple of `LANES`."""
    _add_unrolled(slots, rows, table, True)


@compiled
def add_from_slot(slots: HostArray, table: HostArray, rows: HostArray) -> None:
    """Do rows[i] += table[slots[i]] for every row."""
    if rows.shape[1] == 1:
        for i in range(len(rows)):
            rows[i, 0] += table[slots[i], 0]
    else:
        _add_unrolled(slots, rows, table, False)


@compiled
def cell_outputs(
    bins: HostArray, grids: tuple[HostArray, ...], size: int, beta: HostArray
) -> HostArray:
    """Sum, for each row, the `beta` (cells × outputs) of its cell in every grid."""
    cuts, first_cut, shifts, kept, first_cell = grids
    outputs = np.zeros((bins.shape[1], beta.shape[1]), _f32)
    table, slots = np.zeros((size, beta.shape[1]), _f32), np.empty(bins.shape[1], _u32)
    for g in range(len(shifts)):
        for c in range(first_cell[g], first_cell[g + 1]):
            for k in range(beta.shape[1]):
                table[kept[c], k] = beta[c, k]
        find_slots(bins, cuts[first_cut[g] : first_cut[g + 1]], shifts[g], slots)
        add_from_slot(slots, table, outputs)
        for c in range(first_cell[g], first_cell[g + 1]):
            for k in range(beta.shape[1]):
                table[kept[c], k] = 0
    return outputs


@compiled
def cell_sums(
    bins: HostArray, grids: tuple[HostArray, ...], size: int, values: HostArray
) -> HostArray:
    """Sum, for each cell, the `values` (rows × columns) of its rows."""
    cuts, first_cut, shifts, kept, first_cell = grids
    sums = np.empty((len(kept), values.shape[1]), _f32)
    table, slots = np.zeros((size, values.shape[1]), _f32), np.empty(len(values), _u32)
    for g in range(len(shifts)):
        for c in range(first_cell[g], first_cell[g + 1]):
            for k in range(values.shape[1]):
                table[kept[c], k] = 0
        find_slots(bins, cuts[first_cut[g] : first_cut[g + 1]], shifts[g], slots)
        if values.shape[1] == 1:
            for i in range(len(slots)):
                table[slots[i], 0] += values[i, 0]
        else:
            add_by_slot(slots, values, table)
        for c in range(first_cell[g], first_cell[g + 1]):
            for k in range(values.shape[1]):
                sums[c, k] = table[kept[c], k]
    return sums


@compiled
def slot_counts(
    bins: HostArray, grids: tuple[HostArray, ...], size: int, first: int, last: int
) -> tuple[HostArray, HostArray]:
    """Give the keys of the slots that have rows, in a run of the grids, and their counts."""
    cuts, first_cut, shifts, _, _ = grids
    table, slots = np.zeros(size, _f32), np.empty(bins.shape[1], _u32)
    room, found = (last - first) * min(size, len(slots)) + 1, 0
    keys, counts = np.empty(room, np.int32), np.empty((room, 1), _f32)
    for g in range(first, last):
        find_slots(bins, cuts[first_cut[g] : first_cut[g + 1]], shifts[g], slots)
        highest = _u32(0)
        for own in slots:
            table[own] += 1
            highest = max(highest, own)
        for slot in range(highest + 1):
            keys[found], counts[found, 0] = (g << 16) + slot, table[slot]
            found += table[slot] > 0
            table[slot] = 0
    return keys[:found].copy(), counts[:found].copy()


def padded(values: HostArray) -> HostArray:
    """Give a float32 table the width that these loops need, with columns of zeros."""
    width = values.shape[1]
    if width == 1 or width % LANES == 0:
        return np.ascontiguousarray(values, _f32)
    wide = np.zeros((len(values), width + -width % LANES), _f32)
    wide[:, :width] = values
    return wide
