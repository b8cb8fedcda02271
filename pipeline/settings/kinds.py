"""These tables list the objectives, terms, solvers and kinds of neuron, one line for each.

A line names the module that holds the record, and says which settings go with it. The modules
import Numba and SciPy, so they are loaded only once work starts: settings are checked without them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from pipeline.errors import InputError

_Entry = TypeVar("_Entry")

# Each is the module of that name in pipeline.objectives. True: a regression's `loss` may name it.
OBJECTIVES = {
    "squared": True,
    "absolute": True,
    "huber": True,
    "quantile": True,
    "poisson": True,
    "gamma": True,
    "tweedie": True,
    "log_mean": False,
    "logistic": False,
    "softmax": False,
    "indicators": False,
    "one_against_rest": False,
}


@dataclass(frozen=True)
class TermEntry:
    """An entry names the modules, of pipeline.terms, that have a kind's `TERM` and `LEARNER`."""

    term: str
    learner: str | None = None  # None: it is an offset, on top of which the others learn


# A fit trains them in this order, so the last has whatever time the others leave.
TERMS = {
    "offset": TermEntry("offset"),
    "trend": TermEntry("trend.term"),
    "later_categories": TermEntry("later_categories"),
    "text": TermEntry("text.term", "text.learner"),
    "grids": TermEntry("grids.term", "grids.learner"),
    "dense": TermEntry("dense.term", "dense.learner"),
}


@dataclass(frozen=True)
class SolverEntry:
    """An entry says where a solver's record is, and what may be asked of the solver."""

    module: str  # of pipeline.terms.dense.solvers
    penalised: bool = True
    needs_rank: bool = False  # as a number, which counts the neurons to keep
    keeps_gram: bool = False  # of the whole layer, so that more rows can be added to a fit


SOLVERS = {
    "auto": SolverEntry("auto", keeps_gram=True),
    "exact": SolverEntry("exact", keeps_gram=True),
    "preconditioned": SolverEntry("preconditioned"),
    "compressive": SolverEntry("compressive"),
    "halko": SolverEntry("halko"),
    "pruned": SolverEntry("pruned", needs_rank=True),
    "pinv": SolverEntry("pinv", penalised=False),
    "op": SolverEntry("op", penalised=False),
    "trop": SolverEntry("trop"),
}


@dataclass(frozen=True)
class NeuronEntry:
    """An entry says where the record of a kind of neuron is, and which settings go with it."""

    module: str  # of pipeline.hidden.neurons
    fits: bool = True
    replays: bool = False
    searched: bool = False  # by activation="auto"
    plastic: bool = False  # whether intrinsic plasticity can invert it
    takes_gamma: bool = False
    draws: str | None = None  # what it has in place of the schemes of `weights`


NEURONS = {
    "sigmoid": NeuronEntry("sigmoid", replays=True, searched=True, plastic=True),
    "relu": NeuronEntry("relu", replays=True, searched=True),
    "incremental_relu": NeuronEntry("incremental_relu", fits=False, replays=True),
    "rbf": NeuronEntry("rbf", replays=True, searched=True, takes_gamma=True, draws="centres"),
    "tanh": NeuronEntry("tanh"),
    "cos": NeuronEntry("cos", takes_gamma=True, draws="Gaussian frequencies"),
}


def listed(table: Mapping[str, _Entry], name: str, what: str) -> _Entry:
    """Look up a kind in one of these tables. Its name may come from a store."""
    if name not in table:
        raise InputError(f"This release has no {name} {what}. Use the one that made the model.")
    return table[name]
