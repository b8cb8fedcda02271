"""Write vector code as formulas: arithmetic on a `Vector` emits LLVM instructions.

Numba does not keep sums in registers across a loop, so the hottest loops are written with these,
inside an intrinsic. LLVM's vector types are generic, and so the code is right on any processor.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import cgutils as _cgutils
from numba.core import codegen, config
from numpy.polynomial import Chebyshev, Polynomial

cgutils: Any = _cgutils  # which has no type annotations


@functools.cache
def register_bytes() -> int:
    """Give the size of a vector register on the processor that Numba compiles for."""
    features = config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        features = codegen.get_host_cpu_features()  # type: ignore[no-untyped-call]
    offered = features.split(",")
    return 64 if "+avx512f" in offered else 32 if "+avx" in offered else 16


@dataclass(frozen=True)
class Vector:
    """A vector is a run of floats in a few registers. An operation applies to each float."""

    builder: Any
    registers: Sequence[Any]

    @property
    def single(self) -> bool:
        """Whether its floats are float32, and not float64."""
        return isinstance(self.registers[0].type.element, ir.FloatType)

    def like(self, value: Any) -> "Vector":
        """Repeat a Python number, or a scalar of the compiled code, to this vector's length."""
        if isinstance(value, Vector):
            return value
        kind = self.registers[0].type
        if isinstance(value, ir.Value):
            first = self.builder.insert_element(kind(ir.Undefined), value, cgutils.int32_t(0))
            zeros = ir.VectorType(cgutils.int32_t, kind.count)(None)
            register = self.builder.shuffle_vector(first, first, zeros)
        else:
            register = kind([float(value)] * kind.count)
        return Vector(self.builder, [register] * len(self.registers))

    def __add__(self, other: object) -> "Vector":
        return self._arithmetic(self.builder.fadd, other)

    def __sub__(self, other: Any) -> "Vector":
        return self._arithmetic(self.builder.fsub, other)

    def __mul__(self, other: object) -> "Vector":
        return self._arithmetic(self.builder.fmul, other)

    def __truediv__(self, other: Any) -> "Vector":
        return self._arithmetic(self.builder.fdiv, other)

    def __rsub__(self, other: float) -> "Vector":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Vector":
        return self.like(other) / self

    def __radd__(self, other: float) -> "Vector":
        return self + other

    def at_least(self, bound: float) -> "Vector":
        return self._bounded("<", bound)

    def at_most(self, bound: float) -> "Vector":
        return self._bounded(">", bound)

    def exp(self, times: float = 1, most: float = math.inf) -> "Vector":
        """Compute exp(times · x) as 2ⁿ exp(r), with |r| ≤ ln(2) / 2 and an exponent up to `most`.

        Exponents stop at ±40, or ±300 in float64, so that later products meet no denormal numbers.
        """
        bits, reach, degree = (23, 40, 5) if self.single else (52, 300, 11)
        low, high = sorted([-reach / times, min(most, reach) / times])
        x, step = self.at_least(low).at_most(high), math.log(2) / times
        rounder = math.ldexp(1.5, bits)  # adding it leaves the nearest whole number in the low bits
        rounded = x * (1 / step) + rounder
        rest = x - (rounded - rounder) * step
        taylor = [times**power / math.factorial(power) for power in range(degree + 5)]
        series = rest._series(taylor, -abs(step) / 2, abs(step) / 2, degree)
        builder, kind = self.builder, self.registers[0].type
        whole = ir.VectorType(ir.IntType(32 if self.single else 64), kind.count)

        def scaled(value: Any, n: Any) -> Any:
            exponent = builder.shl(builder.bitcast(n, whole), whole([bits] * kind.count))
            return builder.bitcast(builder.add(builder.bitcast(value, whole), exponent), kind)

        return series._each(scaled, rounded)

    def cos(self) -> "Vector":
        """Compute cos(x) as a polynomial in the square of the turns from the nearest peak."""
        bits, degree = (23, 6) if self.single else (52, 10)
        rounder, turns = math.ldexp(1.5, bits), self * (1 / math.tau)
        rest = turns - ((turns + rounder) - rounder)
        taylor = [(-(math.tau**2)) ** n / math.factorial(2 * n) for n in range(degree + 5)]
        return (rest * rest).at_most(0.25)._series(taylor, 0, 0.25, degree)

    def pieces(self, registers: int) -> list["Vector"]:
        """Cut it into vectors of so many registers."""
        starts = range(0, len(self.registers), registers)
        return [Vector(self.builder, self.registers[i : i + registers]) for i in starts]

    def plus_sum(self, first: Any, stop: Any, term: Callable[[Any], "Vector"]) -> "Vector":
        """Add term(i) for each i in a range that the compiled code knows, without a store."""
        builder = self.builder
        held = [cgutils.alloca_once_value(builder, register) for register in self.registers]
        with cgutils.for_range(builder, stop, first) as loop:
            total = Vector(builder, [builder.load(place) for place in held]) + term(loop.index)
            for register, place in zip(total.registers, held, strict=True):
                builder.store(register, place)
        return Vector(builder, [builder.load(place) for place in held])

    def _series(self, taylor: list[float], low: float, high: float, degree: int) -> "Vector":
        """Shorten a power series to nearly the best polynomial for a range, and evaluate that."""
        economised = Polynomial(taylor).convert([low, high], Chebyshev).cutdeg(degree)
        highest, *lower = economised.convert(kind=Polynomial).coef[::-1]
        total = self.like(highest)
        for coefficient in lower:
            total = total * self + float(coefficient)
        return total

    def _arithmetic(self, instruction: Callable[..., Any], other: Any) -> "Vector":
        # A product may fuse with a sum, but nothing is reordered.
        return self._each(functools.partial(instruction, flags=["contract"]), other)

    def _bounded(self, beyond: str, bound: float) -> "Vector":
        compare, select = self.builder.fcmp_ordered, self.builder.select
        return self._each(lambda x, edge: select(compare(beyond, x, edge), edge, x), bound)

    def _each(self, emit: Callable[[Any, Any], Any], other: Any) -> "Vector":
        return Vector(self.builder, list(map(emit, self.registers, self.like(other).registers)))


class Memory:
    """This reads and writes an array that compiled code was given. No index is checked."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._array = context.make_array(kind)(context, builder, value)
        self._item_bytes = kind.dtype.bitwidth // 8
        self.shape = cgutils.unpack_tuple(builder, self._array.shape)

    def scalar(self, *index: Any) -> Any:
        return self._builder.load(self._pointer(index))

    def vector(self, registers: int, *index: Any) -> Vector:
        """Load so many registers, from the place that `index` starts."""
        places = self._places(registers, index)
        return Vector(
            self._builder, [self._builder.load(p, align=self._item_bytes) for p in places]
        )

    def write(self, vector: Vector, *index: Any) -> None:
        places = self._places(len(vector.registers), index)
        for register, place in zip(vector.registers, places, strict=True):
            self._builder.store(register, place, align=self._item_bytes)

    def _places(self, registers: int, index: Sequence[Any]) -> list[Any]:
        item, lanes = self._context.get_data_type(self._kind.dtype), register_bytes()
        pointer = ir.VectorType(item, lanes // self._item_bytes).as_pointer()
        first = self._builder.bitcast(self._pointer(index), pointer)
        return [self._builder.gep(first, [cgutils.intp_t(i)]) for i in range(registers)]

    def _pointer(self, index: Sequence[Any]) -> Any:
        whole = [*index, *[cgutils.intp_t(0)] * (len(self.shape) - len(index))]
        return cgutils.get_item_pointer(
            self._context, self._builder, self._kind, self._array, whole
        )
