"""Refine a sketch's model by conjugate gradients, with the sketch's SVD as the preconditioner.

That is the Nyström preconditioner of Frangella, Tropp and Udell (2023), and no M × M matrix is
held. The sketch lacks the eigenvalues that count the model's degrees of freedom. So the rows get a
*probe*, a last target z of random signs that is fitted like the others, and zᵀ(z - ẑ) estimates
how many degrees the residuals keep (Girard, 1989).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace, to_host
from pipeline.settings import Fit
from pipeline.terms.dense.algebra.design import Design, Rows
from pipeline.terms.dense.algebra.preconditioned import Iteration
from pipeline.terms.dense.algebra.press import Candidate
from pipeline.terms.dense.algebra.ridge import Spectrum

_TARGETS, _PROBE = slice(-1), slice(-1, None)


def with_probe(rows: Rows, rng: np.random.Generator) -> Rows:
    """Add the probe, scaled so that it is 1 or -1 once the rows are weighted."""
    xp = namespace(rows.x)
    signs = xp.asarray(rng.choice([-1, 1], len(rows.x)).astype(rows.y.dtype))
    probe = signs if rows.weight is None else signs / xp.sqrt(rows.weight)
    return replace(rows, y=xp.concatenate([rows.y, probe[:, None]], axis=1))


@dataclass(frozen=True)
class Refinement(Iteration):
    """This iteration has a sketch as its `sample`, and all its rows come `with_probe`."""

    # The sketch hides small changes in the penalty, so directions for others would add little.
    spread = (1,)

    least_errors: tuple[float, ...] = ()  # before the first pass, and after each

    @classmethod
    def start(cls, step: Fit, design: Design, own: Spectrum, rows: int, pooled: bool) -> Self:
        """Start from the solutions of the sketch `own`, which may be of a sample of the rows."""
        sketch, eps = own.repeated(rows / own.rows), float(np.finfo(design.shift.dtype).eps)
        # The passes multiply by HᵀH, and so round as the exact solver does.
        rounding = 10 * max(eps / design.layer.width**0.5, 1e-15)
        sketch = replace(sketch, floor=rounding * max(float(sketch.eigenvalues[0]), 1.0))
        penalties = sketch.penalties() if step.penalty is None else np.array([step.penalty])
        started = cls._from(design, own, sketch, penalties, pooled)
        constant = float(sketch.target_squares[_TARGETS].mean()) / sketch.rows
        return replace(started, least_errors=(constant,))

    def after(self, multiplied: Array) -> Self:
        """The residual understates the excess, as H goes on below the sketch's least eigenvalue.

        So the excess is at least the change in the error over the last third of the passes.
        """
        state = super().after(multiplied)
        errors = state.errors()
        least = float(errors.mean(axis=1).min() if self.pooled else errors.min(axis=0).mean())
        change = abs(self.least_errors[2 * len(self.least_errors) // 3] - least)
        excess = state.excess
        if change and state.pending.shape[1]:
            excess = max(excess, change / least if least else math.inf)
        return replace(state, least_errors=(*self.least_errors, least), excess=excess)

    def errors(self) -> HostArray:
        spectrum = self._within().targets(_TARGETS)
        squares = np.maximum(to_host(spectrum.residual_squares(self.penalties)), 0)
        errors: HostArray = squares / spectrum.rows / self._slack(self.penalties)[:, None] ** 2
        return errors

    def _slack(self, penalties: HostArray) -> HostArray:
        """Estimate 1 less the mean leverage, for each penalty."""
        probe = self._within().targets(_PROBE)
        left = probe.target_squares - probe.inverse(penalties).T @ probe.correlation[:, 0] ** 2
        slack: HostArray = np.maximum(to_host(left) / probe.rows, 1e-12)
        return slack

    def _candidate(self) -> Candidate:
        leverage = 1 - float(self._slack(self._aims(self.errors()))[0])
        return Candidate(self.design, self._within().targets(_TARGETS), self.penalties, leverage)

    def _aims(self, errors: HostArray) -> HostArray:
        best = super()._aims(errors)
        return best if self.pooled else np.append(best, best.min())

    def _preconditioned(self, residual: Array, penalty: HostArray) -> Array:
        """Outside the sketch, every eigenvalue is taken to be its least one."""
        basis, inverse = self.sample.basis, self.sample.inverse(penalty)
        return basis @ ((inverse - inverse[-1]) * (basis.T @ residual)) + inverse[-1] * residual
