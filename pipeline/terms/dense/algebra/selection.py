"""Make the models worth comparing from a summary, and choose one by leave-one-out error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from pipeline.errors import InputError
from pipeline.numerics.arrays import Array, HostArray, to_host
from pipeline.settings import Fit
from pipeline.terms.dense.algebra import lars
from pipeline.terms.dense.algebra.design import Design
from pipeline.terms.dense.algebra.exact import Exact
from pipeline.terms.dense.algebra.network import Network
from pipeline.terms.dense.algebra.pinv import PseudoInverse
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.ridge import Spectrum, best_penalties

_Whole = TypeVar("_Whole", Exact, PseudoInverse)
# Each count of neurons that a pruned model tries is this much larger than the last.
_COUNT_RATIO = 1.2


@dataclass(frozen=True)
class Solution:
    """A solution is the chosen model and the evidence for it, all on the host."""

    model: Network
    singular_values: HostArray
    penalty_floor: float
    penalties: HostArray
    loo_error: HostArray  # penalties × targets. All the classes together are one target.
    # For each candidate, its columns of H and its least error; and which of them won.
    widths: list[int]
    width_errors: list[float]
    winner: int

    @property
    def penalty(self) -> HostArray:
        return best_penalties(self.penalties, self.loo_error)

    def limited_by_rounding(self, fall: float = 0.001) -> bool:
        """Say whether the least penalty hides directions of H while the error still falls."""
        if len(self.penalties) < 3 or self.singular_values[-1] ** 2 >= self.penalty_floor:
            return False
        falling = self.loo_error[0] < (1 - fall) * self.loo_error[2]
        return bool((falling & (self.penalty == self.penalties[0])).any())


def nested(step: Fit, summariser: _Whole, summary: Array) -> tuple[_Whole, Array]:
    """Cut the summary of a layer down to the step's neurons, which are its first ones."""
    layer = summariser.design.layer
    if step.neurons >= len(layer.bias):
        return summariser, summary
    return summariser.only(summary, np.r_[: step.neurons, len(layer.bias) : layer.width])


def ranked(step: Fit, exact: Exact, gram: Array) -> Iterator[tuple[Design, Spectrum]]:
    """Rank the step's neurons by least angle regression, and decompose ever more of the best."""
    exact, gram = nested(step, exact, gram)
    width, centred = exact.design.layer.width, to_host(exact.centred(gram))
    eps = float(np.finfo(step.precision).eps)
    order = lars.ranking(centred[:width, :width], centred[:width, width:], eps)
    if not len(order):
        raise InputError("Every neuron is constant on the training rows. Keep linear=true.")
    for count in _counts(len(order)):
        part, summary = exact.only(gram, np.sort(order[:count]))
        yield part.design, part.finish(summary)


def choose(tried: Sequence[Candidate], errors: Sequence[HostArray], pooled: bool) -> Solution:
    """Choose by each candidate's errors (penalties × outputs). `pooled` outputs share a penalty."""
    if pooled:
        errors = [error.mean(axis=1, keepdims=True) for error in errors]
    least = [float(error.min(axis=0).mean()) for error in errors]
    winner = int(np.argmin(least))
    best, spectrum = tried[winner], tried[winner].spectrum
    beta, intercept = map(to_host, spectrum.solve(best_penalties(best.penalties, errors[winner])))
    return Solution(
        model=Network(replace(best.design, shift=to_host(best.design.shift)), beta, intercept),
        singular_values=to_host(spectrum.eigenvalues) ** 0.5,
        penalty_floor=spectrum.floor,
        penalties=best.penalties,
        loo_error=errors[winner],
        widths=[candidate.design.layer.width for candidate in tried],
        width_errors=least,
        winner=winner,
    )


def penalties(step: Fit, spectrum: Spectrum) -> HostArray:
    if step.penalty is None:
        return spectrum.penalties()
    if step.penalty + float(spectrum.eigenvalues[-1]) < spectrum.floor:
        finer = "set precision=float64, " * (step.precision == "float32")
        raise InputError(
            f"penalty={step.penalty:g} is lost in {step.precision} rounding on this hidden matrix. "
            f"Raise it to {1.1 * spectrum.floor:.2g}, {finer}or use solver=pinv for no penalty."
        )
    return np.array([step.penalty])


def penalised(step: Fit, design: Design, spectrum: Spectrum) -> Candidate:
    """Make a ridge model, with the step's penalty or else a range of them to choose from."""
    return Candidate(design, spectrum, penalties(step, spectrum))


def unpenalised(design: Design, spectrum: Spectrum) -> Candidate:
    """Make a least-squares model on the directions that stand out from rounding error."""
    return Candidate(design, spectrum.leading(spectrum.sound_rank), np.zeros(1))


def _counts(most: int) -> list[int]:
    steps = np.arange(np.log(most) / np.log(_COUNT_RATIO) + 1)
    return sorted({max(1, round(most / _COUNT_RATIO**step)) for step in steps.tolist()})
