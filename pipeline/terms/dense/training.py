"""A training record says how a fit ended, and what a user should be told about that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pipeline.settings import Fit, is_given
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import mean_search
from pipeline.terms.dense.algebra.missed import MissedPart
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.solvers.solver import Solver

_RANK_SETTINGS = ("oversampling", "power_iterations", "rank", "refine", "sketch", "tolerance")


@dataclass(frozen=True)
class Training:
    """This records how a solver ended: its solution, and the evidence that is reported."""

    step: Fit  # as it ran, with nothing left to `auto`
    blocks: ScaledBlocks
    solution: Solution
    means: mean_search.MeanSearch | None
    missed: MissedPart | None = None
    loo_rows: int = 0
    # After each pass of the preconditioned solver, also where the exact one then took over.
    excesses: Sequence[float] = ()
    refined: bool = False  # whether its preconditioner was made again, in float64
    abandoned: str | None = None  # the solver that gave up, if the step's took over from one
    fold_grams: Handle | None = None  # to the Gram matrix of each fold's test rows
    held_back: bool = False  # whether such rows chose the penalty, in place of leave-one-out error

    @property
    def cross_validation(self) -> str:
        if self.held_back:
            return "none: the errors are on held-back rows, as the rows belong together"
        return Solver.named(self.step.solver).validation(self)

    def notes(self, used: bool = True) -> Iterator[str]:
        """Yield the notes. How the solver fared matters only if the model `used` its result."""
        step, solution, read = self.step, self.solution, Solver.named(self.step.solver).reads
        given = [name for name in _RANK_SETTINGS if is_given(getattr(step, name))]
        if unused := [name for name in given if name not in read]:
            yield f"solver={step.solver} ignores {', '.join(unused)}. Set solver=compressive."
        if not used:
            return
        yield from Solver.named(self.abandoned or step.solver).notes(self)
        if solution.limited_by_rounding():
            cure = "Set precision=float64" if step.precision == "float32" else "Use solver=pinv"
            yield (
                f"The penalty is as small as {step.precision} rounding allows, and the error was "
                f"still falling. {cure} to see if that limits this model."
            )
