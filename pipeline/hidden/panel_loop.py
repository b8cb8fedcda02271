"""Compile the CPU's fused loop, which makes H and multiplies by it while it is in the cache.

A *panel* is as many rows as fill eight vector registers, with one row in each lane. So a neuron's
drive is a sum of whole registers, one for each weight that is not 0, and no sum crosses lanes.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from numba import types
from numba.extending import intrinsic

from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics import vectors
from pipeline.numerics.compiling import jit
from pipeline.numerics.simd import prefer_wide_vectors
from pipeline.numerics.vectors import Memory, Vector, cgutils

REGISTERS = 8  # enough independent sums to keep two multipliers busy
_ACTIVATED = 4  # registers at once, which leaves some for an activation's own values
_GROUP = 32  # columns of H whose panel stays in the first cache for all directions


@dataclass(frozen=True)
class _Arguments:
    """These are the loop's arrays, for w columns of H, c directions and panels of r rows."""

    inputs: Memory  # panels × inputs × r
    # The weights of each column of H, in compressed sparse form.
    starts: Memory
    sources: Memory
    weights: Memory
    bias: Memory  # for each neuron. The columns past them are not activated
    shift: Memory  # w
    directions: Memory  # w × c, V
    row_weights: Memory  # panels × r
    hidden: Memory  # panels × w × r, which gets H - shift. The panels may share their memory
    products: Memory  # c × panels × r, to which (H - shift) V is added
    # w × c × lanes, to which (H - shift)ᵀ times the weighted products is added. c may be 0.
    sums: Memory


def _signature(real: Any) -> Any:
    def given(dimensions: int, item: Any = real) -> Any:
        return types.Array(item, dimensions, "C", readonly=True)

    layer = given(1, types.intp), given(1, types.intp), given(1), given(1), given(1)
    written = real[:, :, :], real[:, :, ::1], real[:, :, ::1]
    return (types.Tuple([given(3), *layer, given(2), given(2), *written]),)  # type: ignore[no-untyped-call]


@functools.cache
def compiled(activation: str, precision: str) -> Callable[[tuple[Any, ...]], None]:
    """Give the loop for a kind of neuron with a vector form. It takes a tuple of `_Arguments`."""

    def loop(arrays: tuple[Any, ...]) -> None:
        prefer_wide_vectors()
        _run(activation, arrays)

    # Each gets an index of its own in the cache.
    loop.__qualname__ = f"{activation}_{precision}_{vectors.register_bytes()}"
    return jit(_signature(getattr(types, precision)), nogil=True)(loop)


def _typed(_typing: Any, activation: Any, arrays: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pairs = zip(arrays, cgutils.unpack_tuple(builder, arguments[1]), strict=True)
        given = _Arguments(*(Memory(context, builder, *pair) for pair in pairs))
        activate = Neuron.named(activation.literal_value).vector
        assert activate is not None
        _Loop(builder, given, activate).emit()
        return context.get_dummy_value()

    return types.none(activation, arrays), generate


_run: Any = intrinsic(prefer_literal=True)(_typed)


@dataclass(frozen=True)
class _Loop:
    """This emits the fused loop. Its methods take indices that only the running code knows."""

    builder: Any
    given: _Arguments
    activate: Callable[[Vector], Vector]

    def emit(self) -> None:
        with cgutils.for_range(self.builder, self.given.inputs.shape[0]) as panels:
            with self._groups() as (first, stop):
                self._make(panels.index, first, stop)
                self._multiply(panels.index, first, stop)
            with self._groups() as (first, stop):
                self._multiply_back(panels.index, first, stop)

    def _make(self, panel: Any, first: Any, stop: Any) -> None:
        builder, given = self.builder, self.given
        blank = given.row_weights.vector(REGISTERS, panel).like(0)

        def term(entry: Any) -> Vector:
            source = given.inputs.vector(REGISTERS, panel, given.sources.scalar(entry))
            return source * source.like(given.weights.scalar(entry))

        def summed(column: Any, start: Vector) -> Vector:
            following = builder.add(column, column.type(1))
            return start.plus_sum(given.starts.scalar(column), given.starts.scalar(following), term)

        with cgutils.for_range(builder, stop, first) as columns:
            column, shift = columns.index, given.shift.scalar(columns.index)
            is_neuron = builder.icmp_signed("<", column, given.bias.shape[0])
            with builder.if_else(is_neuron) as (neuron, linear):
                with neuron:
                    drive = summed(column, blank.like(given.bias.scalar(column)))
                    outputs = (self.activate(piece) - shift for piece in drive.pieces(_ACTIVATED))
                    joined = [register for output in outputs for register in output.registers]
                    given.hidden.write(Vector(builder, joined), panel, column)
                with linear:
                    given.hidden.write(summed(column, blank) - shift, panel, column)

    def _multiply(self, panel: Any, first: Any, stop: Any) -> None:
        given = self.given
        with cgutils.for_range(self.builder, given.products.shape[0]) as directions:

            def term(column: Any) -> Vector:
                outputs = given.hidden.vector(REGISTERS, panel, column)
                return outputs * outputs.like(given.directions.scalar(column, directions.index))

            # Summing a group apart keeps the rounding from growing with the number of neurons.
            before = given.products.vector(REGISTERS, directions.index, panel)
            added = before.like(0).plus_sum(first, stop, term)
            given.products.write(before + added, directions.index, panel)

    def _multiply_back(self, panel: Any, first: Any, stop: Any) -> None:
        given = self.given
        with cgutils.for_range(self.builder, given.sums.shape[1]) as directions:
            products = given.products.vector(REGISTERS, directions.index, panel)
            weighted = products * given.row_weights.vector(REGISTERS, panel)
            with cgutils.for_range(self.builder, stop, first) as columns:
                terms = given.hidden.vector(REGISTERS, panel, columns.index) * weighted
                left, right = functools.reduce(operator.add, terms.pieces(2)).pieces(1)
                place = columns.index, directions.index
                given.sums.write(given.sums.vector(1, *place) + (left + right), *place)

    @contextmanager
    def _groups(self) -> Iterator[tuple[Any, Any]]:
        """Loop over the columns of H, and give the first of each group and the one after it."""
        builder, width = self.builder, self.given.shift.shape[0]
        size = width.type(_GROUP)
        with cgutils.for_range_slice(builder, width.type(0), width, size) as (first, _):
            stop = builder.add(first, size)
            yield first, builder.select(builder.icmp_signed("<", stop, width), stop, width)
