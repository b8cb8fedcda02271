"""From a summary to the models worth comparing, and from their leave-one-out errors to one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.batch import lars
from pipeline.batch.compressive import Compressive
from pipeline.batch.design import Design
from pipeline.batch.exact import Exact
from pipeline.batch.network import Network
from pipeline.batch.pinv import PseudoInverse
from pipeline.batch.press import Candidate
from pipeline.batch.ridge import Spectrum, best_penalties
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray, to_host
from pipeline.settings import Fit

Solver = Exact | PseudoInverse | Compressive
# Each count of neurons that a pruned model tries is this much larger than the last.
_COUNT_RATIO = 1.2


@dataclass(frozen=True)
class Solution:
    """The chosen model, and the evidence for it. All on the host."""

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
        """Whether the floor hides directions of H, and the error still fell by this share there."""
        if len(self.penalties) < 3 or self.singular_values[-1] ** 2 >= self.penalty_floor:
            return False
        falling = self.loo_error[0] < (1 - fall) * self.loo_error[2]
        return bool((falling & (self.penalty == self.penalties[0])).any())


def candidates(step: Fit, solver: Any, summary: Any) -> list[Candidate]:
    """`summary` may be that of a larger layer or rank, with which the step's nests."""
    if isinstance(solver, Compressive):
        solver, summary = solver.only(summary, int(step.rank) + step.oversampling)
        return [_candidate(step, solver.design, solver.finish(summary).leading(int(step.rank)))]
    layer = solver.design.layer
    if step.neurons < len(layer.bias):
        solver, summary = solver.only(summary, np.r_[: step.neurons, len(layer.bias) : layer.width])
    if step.solver not in ("op", "trop"):
        return [_candidate(step, solver.design, solver.finish(summary))]
    width, centred = solver.design.layer.width, to_host(solver.centred(summary))
    eps = float(np.finfo(step.precision).eps)
    order = lars.ranking(centred[:width, :width], centred[:width, width:], eps)
    if not len(order):
        raise InputError("Every neuron is constant on the training rows. Keep linear=true.")
    pruned = (solver.only(summary, np.sort(order[:count])) for count in _counts(len(order)))
    return [_candidate(step, part.design, part.finish(gram)) for part, gram in pruned]


def choose(tried: Sequence[Candidate], errors: Sequence[HostArray], pooled: bool) -> Solution:
    """Each candidate's errors are penalties × outputs. `pooled` outputs share one penalty."""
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


def _candidate(step: Fit, design: Design, spectrum: Spectrum) -> Candidate:
    if step.solver in ("pinv", "op"):
        return Candidate(design, spectrum.leading(spectrum.sound_rank), np.zeros(1))
    return Candidate(design, spectrum, penalties(step, spectrum))


def _counts(most: int) -> list[int]:
    steps = np.arange(np.log(most) / np.log(_COUNT_RATIO) + 1)
    return sorted({max(1, round(most / _COUNT_RATIO**step)) for step in steps.tolist()})
