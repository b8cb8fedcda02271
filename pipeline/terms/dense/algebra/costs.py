"""Estimate what solving costs, in float32 operations at the rate of a large matrix product.

The constants were measured on CPUs. Choices made from them depend on the problem alone, never on
the cluster or its load, so a run can be repeated.
"""

from dataclasses import dataclass

from pipeline.terms.dense.algebra.preconditioned import SPREAD

_READ = 1500  # for a cell of the table: inflating, choosing rows, scaling
_ACTIVATION = 30  # for a cell of H
_GRAM = 1.2  # for each of N·M² operations
_THINNEST = 10  # a product with fewer columns takes as long as one with so many
_EIGEN = 14  # for each of M³
_DRAW = 8e6  # for a neuron, with its plasticity
_SKETCH_FACTORS = 20  # for each of M·k²
_PRECONDITION = 200  # for each of M·k, which is read from memory
_ROUND_TRIP = 1e10  # of a pass, however few its rows
EXPECTED_PASSES = 3
# Iterating must promise to take less than this share of the exact solver's time.
_WORTH = 0.75
# Rows of the pilot, and of a tile; and how many copies of their targets are held.
_PILOT_ROWS, _PILOT_COPIES = 4096, 4


@dataclass(frozen=True)
class Shape:
    """A shape is the size of a least-squares problem. Its methods count operations."""

    rows: int  # for training
    features: int
    outputs: int
    width: int  # of H
    weighted: bool = False

    def sample_rows(self) -> int:
        """Size the preconditioner's sample. More rows would cost more than the passes saved."""
        return min(self.rows, max(16 * self.width, min(self.rows // 16, 256 * self.width)))

    def has_sample(self) -> bool:
        """Say whether the preconditioner would take only a small part of the rows."""
        return 2 * self.sample_rows() <= self.rows

    def reading(self, rows: int) -> float:
        return rows * _READ * (self.features + self.outputs)

    def multiplying(self, rows: int, columns: float) -> float:
        """Count the cost of making so many rows of H, and multiplying them by so many columns."""
        return rows * self.width * (2 * (self.features + 2) + _ACTIVATION + 2 * columns)

    def gram(self, rows: int) -> float:
        """Count the cost of the Gram matrix of so many rows, whose pass still reads all rows."""
        return self.reading(self.rows) + self.multiplying(rows, _GRAM * self.width / 2)

    def serial(self) -> float:
        """Count the cost of drawing the layer and decomposing, which one task does alone."""
        return _DRAW * self.width + _EIGEN * float(self.width) ** 3

    def iteration(self) -> float:
        columns = max(_THINNEST, len(SPREAD) * self.outputs)
        return self.reading(self.rows) + self.multiplying(self.rows, 2 * columns)

    def refining(self, rank: int) -> float:
        """Count the cost of a pass that refines a sketch, with a direction more than outputs."""
        passing = self.reading(self.rows) + self.multiplying(self.rows, 3 * (self.outputs + 1))
        return passing + _ROUND_TRIP + _PRECONDITION * self.width * rank

    def sketched_rows(self, rank: int) -> int:
        """Size the sample for a sketch that only preconditions."""
        return min(self.rows, max(16 * rank, _PILOT_ROWS, self.rows // 16))

    def sketching(self, rank: int) -> float:
        """Count the cost of such a sketch, with the work that one task does alone."""
        rows = self.sketched_rows(rank)
        alone = _DRAW * self.width + _SKETCH_FACTORS * self.width * float(rank) ** 2
        return self.reading(self.rows) + self.multiplying(rows + _PILOT_ROWS, 2 * rank) + alone

    def exact(self, loo_rows: int) -> float:
        """Count the exact solver's cost, without the serial part that every solver has."""
        left_out = self.multiplying(min(self.rows, loo_rows), self.width + 100 * (self.outputs + 1))
        return self.gram(self.rows) + self.reading(self.rows) + left_out

    def preconditioned(self, passes: int = EXPECTED_PASSES) -> float:
        return self.gram(self.sample_rows()) + passes * self.iteration()

    def cheapest(self, loo_rows: int) -> float:
        iterating = self.favours_iterating(loo_rows)
        return self.serial() + (self.preconditioned() if iterating else self.exact(loo_rows))

    def favours_iterating(self, loo_rows: int) -> bool:
        possible = self.has_sample() and not self.weighted
        return possible and self.preconditioned() < _WORTH * self.exact(loo_rows)


@dataclass(frozen=True)
class Footprint:
    """A footprint counts the float64 matrices that a solver holds on one worker at its peak."""

    squares: int = 6  # width × width
    sketches: int = 0  # width × the columns of Ω
    solutions: int = 4  # width × outputs
    output_squares: int = 0  # outputs × outputs

    def of_layer(self, width: int, features: int, sketch: int = 0, layers: int = 3) -> int:
        """Count the bytes, for an Ω of `sketch` columns and with so many layers' weights held."""
        return 8 * width * (self.squares * width + self.sketches * sketch + layers * features)

    @staticmethod
    def of_refining(shape: Shape, passes: int) -> int:
        """Count the bytes of the directions that so many passes after a sketch keep."""
        directions = min(shape.width, passes * (shape.outputs + 1))
        return 8 * directions * (7 * shape.width + 4 * directions)

    def of_outputs(self, shape: Shape) -> int:
        """Count the bytes that the outputs add to those of the layer."""
        width, outputs = shape.width, shape.outputs
        pilot = _PILOT_COPIES * min(shape.rows, _PILOT_ROWS)
        summary = self.squares * (2 * width + outputs)
        solutions = self.solutions * width + self.output_squares * outputs
        return 8 * outputs * (pilot + summary + solutions)
