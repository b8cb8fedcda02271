"""Build an ONNX graph by calling its operators, with NumPy values as constants."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pipeline.numerics.arrays import HostArray

DOUBLE, INT64, STRING = onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64, onnx.TensorProto.STRING
OPSETS = {"": 20, "ai.onnx.ml": 2}
RUNTIME = "com.microsoft"  # the domain of ONNX Runtime's own operators, which only text needs
GAP = -1  # no category's code is negative
# The name of a tensor in the graph. Any other operand is taken for a constant.
Tensor = str


@dataclass
class Graph:
    """A graph gathers ONNX nodes. It shares its constants and names with those nested in it."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Tensor:
        """Add a node, and give its result. Python's numbers become float64 or int64."""
        names = [each if isinstance(each, Tensor) else self._constant(each) for each in operands]
        self.nodes.append(helper.make_node(operator, names, [self._name()], **attributes))
        return str(self.nodes[-1].output[0])

    def named(self, tensor: Tensor, name: str) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))

    def columns(self, matrix: Tensor, positions: Any) -> Tensor:
        return self("Gather", matrix, positions, axis=1)

    def split(self, texts: Tensor) -> tuple[Tensor, Tensor]:
        """Split texts at their spaces. Give the words (rows, most), padded with "", and counts."""
        parts, counts = self._name(), self._name()
        self.nodes.append(helper.make_node("StringSplit", [texts], [parts, counts]))
        return parts, counts

    def sorted(self, matrix: Tensor, width: int) -> Tensor:
        """Sort each row of a matrix of so many columns, in rising order."""
        operands, results = [matrix, self._constant([width])], [self._name(), self._name()]
        self.nodes.append(helper.make_node("TopK", operands, results, largest=0))
        return results[0]

    def codes(self, values: Tensor) -> Tensor:
        """Turn a table's codes of categories into int64, with `GAP` for NaN."""
        return self("Cast", self("Where", self("IsNaN", values), float(GAP), values), to=INT64)

    def modulo(self, values: Tensor, periods: Any) -> Tensor:
        """Give remainders of floats that are never negative, as NumPy does."""
        rest = self("Mod", values, periods, fmod=1)
        return self("Where", self("Less", rest, 0.0), self("Add", rest, periods), rest)

    def looked_up(
        self, keys: Tensor, table: Sequence[Any] | HostArray, values: Any, other: int
    ) -> Tensor:
        """Map each key, as text or int64, to the value of its place in `table`, or to `other`."""
        kind = "strings" if isinstance(table, list) else "int64s"
        listed = {f"keys_{kind}": table if isinstance(table, list) else np.asarray(table).tolist()}
        return self(
            "LabelEncoder",
            keys,
            domain="ai.onnx.ml",
            values_int64s=np.asarray(values, np.int64).tolist(),
            default_int64=other,
            **listed,
        )

    def in_batches(
        self, function: Callable[["Graph", Tensor], Tensor], rows: Tensor, size: int
    ) -> Tensor:
        """Apply a function of float64 rows to `size` of them at a time, which bounds its memory."""
        body = Graph([], self.constants, self.numbers)
        number, going, done = (self._name() for _ in range(3))
        start = body("Mul", number, [size])
        result = function(body, body("Slice", rows, start, body("Add", start, size), [0]))

        def carried(going: Tensor, done: Tensor) -> list[onnx.ValueInfoProto]:
            flag = helper.make_tensor_value_info(going, onnx.TensorProto.BOOL, [])
            return [flag, helper.make_tensor_sequence_value_info(done, DOUBLE, None)]

        inputs = [helper.make_tensor_value_info(number, INT64, []), *carried(going, done)]
        outputs = carried(body("Identity", going), body("SequenceInsert", done, result))
        loop = helper.make_graph(body.nodes, "batch", inputs, outputs)
        # With no rows there is still one batch, which gives the result its width.
        last = self("Max", self("Sub", self("Gather", self("Shape", rows), 0), 1), 0)
        count = self("Add", self("Div", last, size), 1)
        parts = self("Loop", count, True, self("SequenceEmpty", dtype=DOUBLE), body=loop)
        return self("ConcatFromSequence", parts, axis=0)

    def _constant(self, value: Any) -> Tensor:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self._name()))
        return str(self.constants[-1].name)

    def _name(self) -> str:
        return f" {next(self.numbers)}"  # no column's name begins with a space
