"""Define a solver of the dense layer: what it is given, what it gives, and its record."""

import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pipeline.settings import Fit
from pipeline.settings.kinds import SOLVERS
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.algebra.costs import Footprint, Shape
from pipeline.terms.dense.algebra.mean_search import MeanSearch
from pipeline.terms.dense.algebra.missed import MissedPart
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.choices import Choices
from pipeline.terms.dense.scaled import ScaledBlocks


@dataclass(frozen=True)
class Training:
    """This records how a solver ended: its solution, and the evidence that is reported."""

    step: Fit  # as it ran, with nothing left to `auto`
    blocks: ScaledBlocks
    solution: Solution
    means: MeanSearch | None
    missed: MissedPart | None = None
    loo_rows: int = 0
    # After each pass of the preconditioned solver, also where the exact one then took over.
    excesses: Sequence[float] = ()
    refined: bool = False  # whether its preconditioner was made again, in float64
    abandoned: str | None = None  # the solver that gave up, if the step's took over from one
    fold_grams: Handle | None = None  # to the Gram matrix of each fold's test rows
    held_back: bool = False  # whether such rows chose the penalty, in place of leave-one-out error


# For each step, a handle to the list of candidate models that were compared, and the outcome.
Solved = Iterator[tuple[Handle, Training]]


@dataclass(frozen=True)
class LeastSquares:
    """This is the problem that a solver is given: a drawn layer, and the rows to fit it to."""

    passes: Passes
    choices: Choices
    design: Handle  # to a Design
    pilot: Handle  # to a sample of the training Rows
    means: MeanSearch | None  # how plasticity=cv chose its mean
    smaller: Sequence[Fit]  # steps that nest in the chosen one, smallest first


def nests_by_neurons(step: Fit) -> str | None:
    """A smaller layer is the start of a larger one, unless each size chooses its own plasticity."""
    return None if step.plasticity == "cv" else "neurons"


@dataclass(frozen=True, kw_only=True)
class Solver:
    """This describes one way to solve a layer. The solver's module holds it, as `SOLVER`."""

    # Yields for each of the smaller steps, and then for the chosen one.
    solve: Callable[[LeastSquares], Solved]
    # The names of its passes over the rows, for a dry run.
    passes: Callable[[Fit], list[str]]
    # How its leave-one-out error was found, in words for the store.
    validation: Callable[[Training], str]
    # Its likely operations beside the serial ones, given the rows for the leave-one-out error.
    work: Callable[[Fit, Shape, int], float] = lambda _, shape, loo_rows: shape.exact(loo_rows)
    memory: Footprint = field(default_factory=Footprint)
    memory_cure: str = "use solver=compressive"
    # Which of rank, sketch, tolerance, oversampling, power_iterations and refine it uses.
    reads: tuple[str, ...] = ()
    # The setting whose smaller values a sweep can solve from the summary of the largest, if any.
    nests_by: Callable[[Fit], str | None] = lambda _: None
    # Whether it can give the Gram matrix of each fold, from which the folds' models follow.
    subtracts: bool = False
    # Whether it chooses its way by the costs, which a worker then measures.
    weighs_costs: bool = False
    # Once the size of the problem is known, it may hand the fit to another solver.
    settle: Callable[[Choices], Choices] = lambda choices: choices
    notes: Callable[[Training], Iterable[str]] = lambda _: ()

    @staticmethod
    def named(name: str) -> "Solver":
        """Load the record of a solver that `settings/kinds.py` lists."""
        solver: Solver = importlib.import_module(f"{__package__}.{SOLVERS[name].module}").SOLVER
        return solver
