"""What each solver costs, in float32 operations at the rate of a large matrix product.

The constants were measured on CPUs. Choices made from them depend on the problem alone, never on
the cluster or its load, so a run can be repeated.
"""

from dataclasses import dataclass

from pipeline.batch.preconditioned import SPREAD

_READ = 1500  # for a cell of the table: inflating, choosing rows, scaling
_ACTIVATION = 30  # for a cell of H
_GRAM = 1.2  # for each of N·M² operations
_THINNEST = 10  # a product with fewer columns takes as long as one with so many
_EIGEN = 14  # for each of M³
_DRAW = 8e6  # for a neuron, with its plasticity
EXPECTED_PASSES = 3
# Iterating must promise to take less than this share of the exact solver's time.
_WORTH = 0.75


@dataclass(frozen=True)
class Shape:
    rows: int  # for training
    features: int
    outputs: int
    width: int  # of H
    weighted: bool = False

    def sample_rows(self) -> int:
        """For a preconditioner. More would cost more than the passes that they save."""
        return min(self.rows, max(16 * self.width, min(self.rows // 16, 256 * self.width)))

    def has_sample(self) -> bool:
        """Whether the preconditioner would take only a small part of the rows."""
        return 2 * self.sample_rows() <= self.rows

    def reading(self, rows: int) -> float:
        return rows * _READ * (self.features + self.outputs)

    def multiplying(self, rows: int, columns: float) -> float:
        """Making so many rows of H, and their product with so many columns."""
        return rows * self.width * (2 * (self.features + 2) + _ACTIVATION + 2 * columns)

    def gram(self, rows: int) -> float:
        """It reads all rows, however few it uses."""
        return self.reading(self.rows) + self.multiplying(rows, _GRAM * self.width / 2)

    def serial(self) -> float:
        """Drawing the layer and decomposing, which one task does alone."""
        return _DRAW * self.width + _EIGEN * float(self.width) ** 3

    def iteration(self) -> float:
        columns = max(_THINNEST, len(SPREAD) * self.outputs)
        return self.reading(self.rows) + self.multiplying(self.rows, 2 * columns)

    def exact(self, loo_rows: int) -> float:
        """Without the serial part, which both solvers have."""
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


# How many width × width float64 matrices a solver holds on one worker at its peak.
_SQUARES = {"pinv": 10, "op": 12, "trop": 12}


# Rows of the pilot, and of a tile; and how many copies of their targets are held.
_PILOT_ROWS, _PILOT_COPIES = 4096, 4
# Matrices of width × outputs: the solutions, or the directions and span of the passes.
_SOLUTIONS = {"preconditioned": 40, "compressive": 6, "op": 14, "trop": 14}


def output_memory(solver: str, width: int, outputs: int, rows: int) -> int:
    """The bytes that the outputs add to `memory`, with so many training rows."""
    pilot = _PILOT_COPIES * min(rows, _PILOT_ROWS) * outputs
    summary = 0 if solver == "compressive" else _SQUARES.get(solver, 6) * (2 * width + outputs)
    solutions = _SOLUTIONS.get(solver, 4) * width
    if solver == "preconditioned":
        solutions += 16 * outputs
    return 8 * (pilot + (summary + solutions) * outputs)


def memory(solver: str, width: int, features: int, sketch: int = 0, layers: int = 3) -> int:
    """Bytes on one worker. `sketch` is the width of Ω, and `layers` how many of those are held."""
    columns = 10 * sketch if solver == "compressive" else _SQUARES.get(solver, 6) * width
    return 8 * width * (columns + layers * features)
