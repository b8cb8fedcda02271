"""Measure squared distances from a few rows to many, with all the sums in registers."""

from functools import partial
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pipeline.numerics.vectors import Memory, Vector, register_bytes

TOGETHER = 12  # rows that are measured against a few others while those are in the first cache
_AT_ONCE, _REGISTERS = 3, 2  # rows that share each load, and the registers for each
OVERRUN = 32  # the most columns past the last that are read and written


def _typed(_typing: Any, columns: Any, start: Any, stop: Any, rows: Any, distances: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        many, few, out = (
            Memory(context, builder, signature.args[i], arguments[i]) for i in (0, 3, 4)
        )
        first, last, whole = arguments[1], arguments[2], cgutils.intp_t
        step = whole(_REGISTERS * register_bytes() * 8 // columns.dtype.bitwidth)

        def squares(place: Any, group: range, j: Any) -> Vector:
            values = many.vector(_REGISTERS, j, place)
            each = (values - few.scalar(j, whole(row)) for row in group)
            gaps = Vector(builder, [register for gap in each for register in gap.registers])
            return gaps * gaps

        zero = many.vector(_REGISTERS, whole(0), first).like(0)
        zeros = Vector(builder, [*zero.registers] * _AT_ONCE)
        with cgutils.for_range_slice(builder, first, last, step) as (place, _):
            for top in range(0, TOGETHER, _AT_ONCE):
                group = range(top, top + _AT_ONCE)
                sums = zeros.plus_sum(whole(0), few.shape[0], partial(squares, place, group))
                for row, own in zip(group, sums.pieces(_REGISTERS), strict=True):
                    out.write(own, whole(row), builder.sub(place, first))
        return context.get_dummy_value()

    return types.none(columns, types.intp, types.intp, rows, distances), generate


# measure(columns, start, stop, rows, distances) fills distances (TOGETHER, stop - start + OVERRUN)
# from rows (inputs, TOGETHER) and columns (inputs, stop + OVERRUN), which are contiguous. Each sum
# goes through the inputs in order, so a distance has the same bits wherever its rows lie.
measure: Any = intrinsic(_typed)
