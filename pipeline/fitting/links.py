"""Tell whether the inputs' effects on a target multiply, so that `loss="auto"` should take logs.

A small additive model is fitted to the pilot under each link, and held-back rows compare them.
Interactions can make up for a slightly wrong link, so the log link must be clearly the better.
"""

from dataclasses import replace

import numpy as np

from pipeline.data.blocks import Blocks, Examples
from pipeline.numerics.arrays import HostArray
from pipeline.objectives.log_link import bounded
from pipeline.objectives.log_mean import LogMean
from pipeline.terms.learner import FitContext

_FEWEST_ROWS, _MOST_JUDGES = 500, 4096
# A target whose deviation is a smaller share of its mean is nearly linear in its logarithm.
_LEAST_SPREAD = 0.2
_FEATURES, _STRETCHES, _NEWTON_STEPS, _PENALTY = 32, 5, 4, 1.0
# The most squared error that the log link may have, over the other's.
_RATIO = 0.8


def chosen(fit: FitContext) -> tuple[FitContext, list[str]]:
    """Give the fit with the log link if the held-back rows favour that, and the reason."""
    step, problem, moments = fit.step, fit.raw.problem, fit.targets.targets
    is_open = step.loss == "auto" and step.grows and not (problem.classes or problem.given)
    # A quick fit takes too few steps to make up for the overshooting of the first.
    if not (is_open and fit.held_back and step.effort != "quick"):
        return fit, []
    matters = (moments.low >= 0) & (moments.scale > _LEAST_SPREAD * moments.mean)
    if problem.outputs > 1 or moments.rows < _FEWEST_ROWS or not matters.all():
        return fit, []
    given = fit.raw, fit.survey.pilot, fit.held_back.rows
    ratio = fit.passes.call("link", _error_ratio, *given).result()
    if not ratio < _RATIO:
        return fit, []
    targets = replace(fit.targets, objective=LogMean(1)).on_top_of({}, fit.survey.table_rows)
    why = f"Chose the log link: with it, an additive model had {ratio:.2f} of the squared error."
    return replace(fit, targets=targets), [why]


def _error_ratio(raw: Blocks, pilot: Examples, table_rows: HostArray) -> float:
    judges = raw.examples(table_rows[:: -(-len(table_rows) // _MOST_JUDGES)])
    weight = pilot.weight / pilot.weight.mean()
    if not (mean := np.average(pilot.y[:, 0], weights=weight)):
        return np.inf
    y, (design, judged) = pilot.y[:, 0] / mean, _designs(pilot, judges)

    def solved(target: HostArray, curvature: HostArray) -> HostArray:
        weighted = design.T * (weight * curvature)
        gram = weighted @ design + _PENALTY * np.eye(design.shape[1])
        return np.asarray(np.linalg.solve(gram, weighted @ target))

    plain = judged @ solved(y, np.ones(1))
    scores = np.log((y + 1) / 2)
    for _ in range(_NEWTON_STEPS):  # of the Poisson loss
        beta = solved(scores + y / np.exp(scores) - 1, np.exp(scores))
        scores = bounded(design @ beta)
    # The level is the judges' own, so that only the links' shapes are compared.
    truth, shares = judges.y[:, 0] / mean, judges.weight / judges.weight.sum()
    product = np.exp(bounded(judged @ beta))
    product *= shares @ truth / (shares @ product)
    plain = (plain + shares @ (truth - plain)).clip(0)
    logged, linear = (shares @ (truth - each) ** 2 for each in (product, plain))
    return float(logged / linear) if linear else np.inf


def _designs(pilot: Examples, judges: Examples) -> tuple[HostArray, HostArray]:
    """Give both a 1, and ramps between the quantiles of the features most like the target."""
    x, y = np.nan_to_num(pilot.x), pilot.y[:, 0] - pilot.y.mean()
    likeness = abs(y @ x) / np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    both = np.concatenate([x, np.nan_to_num(judges.x)]).T[np.argsort(-likeness)[:_FEATURES]]
    ramps = [np.ones(both.shape[1])]
    for values in both:
        rising = np.sort(values[: len(x)])
        knots = np.unique(rising[np.linspace(0, len(x) - 1, _STRETCHES + 1).astype(int)])
        ramps += list(((values - knots[:-1, None]) / np.diff(knots)[:, None]).clip(0, 1))
    design = np.array(ramps).T
    return design[: len(x)], design[len(x) :]
