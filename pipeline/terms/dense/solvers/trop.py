"""TROP-ELM is OP-ELM with a ridge penalty, which is chosen together with the count of neurons."""

from dataclasses import replace
from functools import partial

from pipeline.numerics.arrays import Array
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import selection
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.solvers import op
from pipeline.terms.dense.solvers.summarise import in_one_pass


def _candidates(step: Fit, exact: Exact, gram: Array) -> list[Candidate]:
    return [selection.penalised(step, *part) for part in selection.ranked(step, exact, gram)]


SOLVER = replace(op.SOLVER, solve=partial(in_one_pass, "gram", Exact, _candidates))
