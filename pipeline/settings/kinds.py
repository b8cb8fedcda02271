"""These tables list the solvers and the kinds of neuron, one line for each.

A line names the module that holds the record, and says which settings go with it. The modules
import Numba and SciPy, so they are loaded only once work starts: settings are checked without them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class SolverEntry:
    """An entry says where a solver's record is, and what may be asked of the solver."""

    module: str  # of pipeline.fitting.solvers
    penalised: bool = True
    needs_rank: bool = False  # as a number, which counts the neurons to keep
    keeps_gram: bool = False  # of the whole layer, so that more rows can be added to a fit


SOLVERS = {
    "auto": SolverEntry("auto", keeps_gram=True),
    "exact": SolverEntry("exact", keeps_gram=True),
    "preconditioned": SolverEntry("preconditioned"),
    "compressive": SolverEntry("compressive"),
    "pruned": SolverEntry("pruned", needs_rank=True),
    "pinv": SolverEntry("pinv", penalised=False),
    "op": SolverEntry("op", penalised=False),
    "trop": SolverEntry("trop"),
}


def solver_of(name: str) -> SolverEntry:
    """Look up a solver that a `Fit` has accepted."""
    return SOLVERS[name]
