"""Estimate what solving costs, in float32 operations at the rate of a large matrix product.

The constants were measured on CPUs. A large problem's solver is chosen by the `Rates` of the worker
at hand. Every other choice depends on the problem alone.
"""

from dataclasses import dataclass, field

from pipeline.terms.dense.algebra.preconditioned import SPREAD

_ACTIVATION = 30  # for a cell of H
_GRAM = 1.2  # for each of N·M² operations
_THINNEST = 10  # a product with fewer columns takes as long as one with so many
_DRAW = 8e6  # for a neuron, with its plasticity
_SKETCH_FACTORS = 20  # for each of M·k²
_PRECONDITION = 200  # for each of M·k, which is read from memory
_ROUND_TRIP = 1e10  # of a pass, however few its rows
EXPECTED_PASSES, _PASSES_IN_A_RANGE = 3, 2
# Iterating must promise to take less than this share of the exact solver's time.
_WORTH = 0.75
# Rows of the pilot, and of a tile; and how many copies of their targets are held.
_PILOT_ROWS, _PILOT_COPIES = 4096, 4


@dataclass(frozen=True)
class Rates:
    """Rates say what a machine's other work costs, beside its Gram products."""

    read: float = 1500  # for a cell of the table: inflating, choosing rows, scaling
    thin: float = 1  # for each operation that is counted in a pass with few directions
    eigen: float = 14  # for each of M³
    wait: float = 0  # for the scheduler, in each such pass


@dataclass(frozen=True)
class Shape:
    """A shape is the size of a least-squares problem. Its methods count operations."""

    rows: int  # for training
    features: int
    outputs: int
    width: int  # of H
    weighted: bool = False
    rank: int = 0  # of the range within which it is solved, if there is one
    rates: Rates = field(default_factory=Rates)

    @property
    def unknowns(self) -> int:
        """There are so many coefficients to find for each output."""
        return self.rank or self.width

    def sample_rows(self) -> int:
        """Size the preconditioner's sample. More rows would cost more than the passes saved."""
        return self._sample(16 * self.unknowns, 256 * self.unknowns)

    def has_sample(self) -> bool:
        """Say whether the preconditioner would take only a small part of the rows."""
        return 2 * self.sample_rows() <= self.rows

    def reading(self, rows: int) -> float:
        return rows * self.rates.read * (self.features + self.outputs)

    def multiplying(self, rows: int, columns: float) -> float:
        """Count the cost of making so many rows of H, and multiplying them by so many columns."""
        return rows * self.width * (2 * (self.features + 2) + _ACTIVATION + 2 * columns)

    def gram(self, rows: int) -> float:
        """Count the cost of the Gram matrix of so many rows, whose pass still reads all rows."""
        square = _GRAM * self.unknowns / 2 * self._compression()
        return self.reading(self.rows) + self.multiplying(rows, self.rank + square)

    def serial(self) -> float:
        """Count the cost of drawing the layer and decomposing, which one task does alone."""
        return _DRAW * self.width + self.rates.eigen * float(self.width) ** 3

    def iteration(self) -> float:
        columns = max(_THINNEST, len(SPREAD) * self.outputs)
        return self._thin_pass(2 * columns)

    def refining(self, rank: int) -> float:
        """Count the cost of a pass that refines a sketch, with a direction more than outputs."""
        passing = self._thin_pass(3 * (self.outputs + 1))
        return passing + _ROUND_TRIP + _PRECONDITION * self.width * rank

    def sketched_rows(self, rank: int) -> int:
        """Size the sample for a sketch that only finds a range, or preconditions."""
        return self._sample(max(16 * rank, _PILOT_ROWS), 64 * rank)

    def sketching(self, rank: int) -> float:
        """Count the cost of such a sketch, with the work that one task does alone."""
        rows = self.sketched_rows(rank)
        alone = _DRAW * self.width + _SKETCH_FACTORS * self.width * float(rank) ** 2
        return self.reading(self.rows) + self.multiplying(rows + _PILOT_ROWS, 2 * rank) + alone

    def exact(self, loo_rows: int) -> float:
        """Count the exact solver's cost, without the serial part that every solver has."""
        columns = self.unknowns + 100 * (self.outputs + 1) * self._compression()
        left_out = self.multiplying(min(self.rows, loo_rows), columns)
        return self.gram(self.rows) + self.reading(self.rows) + left_out

    def preconditioned(self, passes: int = EXPECTED_PASSES) -> float:
        return self.gram(self.sample_rows()) + passes * self.iteration()

    def cheapest(self, loo_rows: int) -> float:
        iterating = self.favours_iterating(loo_rows)
        return self.serial() + (self.preconditioned() if iterating else self.exact(loo_rows))

    def favours_iterating(self, loo_rows: int) -> bool:
        possible = self.has_sample() and not self.weighted
        passes = _PASSES_IN_A_RANGE if self.rank else EXPECTED_PASSES
        return possible and self.preconditioned(passes) < _WORTH * self.exact(loo_rows)

    def passes_worth(self, loo_rows: int) -> int:
        """Count the passes that cost as much as solving exactly.

        Giving up after so many bounds the loss at a factor of two.
        """
        return int(self.exact(loo_rows) / self.iteration())

    def _thin_pass(self, columns: int) -> float:
        multiplying = self.rates.thin * self.multiplying(self.rows, columns)
        return self.reading(self.rows) + multiplying + self.rates.wait

    def _sample(self, least: int, most: int) -> int:
        return min(self.rows, max(least, min(self.rows // 16, most)))

    def _compression(self) -> float:
        return self.rank / self.width if self.rank else 1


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
