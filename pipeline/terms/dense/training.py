"""A training record says how a solver ended."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.settings import Fit
from pipeline.system.passes import Handle
from pipeline.terms.dense.algebra import mean_search
from pipeline.terms.dense.algebra.missed import MissedPart
from pipeline.terms.dense.algebra.selection import Solution
from pipeline.terms.dense.scaled import ScaledBlocks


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
