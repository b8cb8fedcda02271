"""Fit the trend before any other term, so that the others learn what it leaves.

It is fitted up to three times, each on a sample: without the held-back rows, whose scores are then
a forecast; to the last training row; and with the test rows, if the model is to learn those.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import HostArray
from pipeline.objectives.log_mean import LogMean
from pipeline.settings import Fit
from pipeline.system.passes import Handle, Passes
from pipeline.terms import monotone
from pipeline.terms.learner import FitContext, Report
from pipeline.terms.recency import Recency
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.trend import levels, solving
from pipeline.terms.trend.roles import Roles
from pipeline.terms.trend.solving import FittedCurves, Sample
from pipeline.terms.trend.term import Trend

KIND = "trend"
_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 2**16, 2**12, 2**22
_MOST_OUTPUTS = 64  # each of which costs as much as the first
# The other terms have more to learn than the trend, so their rows' weights fade more slowly.
_SLOWER = 0.5
# A log link must lower the forecasts' squared error by this share.
_LINK_GAIN = 0.1


def is_wanted(step: Fit, raw: Blocks) -> bool:
    """Whether a fit gets a trend. One that asks for a given dense layer alone does not."""
    reads_time = step.inputs is None or raw.problem.time in raw.features.column
    is_open = (step.grows or step.wanted_grids) and raw.problem.outputs <= _MOST_OUTPUTS
    is_free = raw.problem.time not in monotone.signs(step, raw)
    return bool(raw.split.timeline and reads_time and is_open and is_free)


@dataclass(frozen=True)
class _Grounding:
    """These are targets on top of a trend, with the error of that trend's forecasts."""

    targets: ScaledTargets
    error: float  # the mean logarithm of their squared error


@dataclass(frozen=True)
class TrendFits:
    """This holds a fit's targets on top of its trend, to the cut and to the last training row."""

    passes: Passes
    plain: ScaledTargets
    roles: Roles
    early: ScaledTargets
    late: ScaledTargets
    chose_logs: bool

    @classmethod
    def of(cls, fit: FitContext) -> Self | None:
        """Fit the trend, under a log link if that forecasts better. None if the fit gets none."""
        passes, raw, held = fit.passes, fit.raw, fit.held_back
        if not is_wanted(fit.step, raw):
            return None
        rules = HeldBack(0), held.rule if held else HeldBack(0)
        rows, earlier = (_sample(passes, fit.targets, rule) for rule in rules)
        roles, links = passes.call("trend", Roles.of, raw, rows, [*fit.signs]).result(), _links(fit)
        found = passes.spread("trend", _grounded, [(each, roles, rows) for each in links])
        late: list[_Grounding] = [each.result() for each in found]
        best = int(len(late) > 1 and late[1].error < late[0].error - _LINK_GAIN)
        early: _Grounding = passes.call("trend", _grounded, links[best], roles, earlier).result()
        return cls(passes, links[best], roles, early.targets, late[best].targets, bool(best))

    def with_test_rows(self) -> ScaledTargets:
        """Give the targets of all rows, on a trend that has the test rows, and any new cycle."""
        raw = self.plain.raw
        whole = replace(raw, split=(raw.outer or raw).split.all_training(), outer=None)
        plain = replace(self.plain, raw=whole)
        rows = _sample(self.passes, plain, HeldBack(0))
        roles = self.passes.begin("trend", Roles.of, whole, rows, self.roles.monotone)
        found: _Grounding = self.passes.call("trend", _grounded, plain, roles, rows).result()
        return found.targets

    def report(self) -> Report:
        term, columns, roles = self.late.offsets[KIND], self.late.raw.columns, self.roles
        assert isinstance(term, Trend)
        assert self.late.recency
        own = [columns[c.by].name for c in term.curves if c.by is not None and len(c.knots) > 1]
        parts = ["a level", *(f"one for each {name}" for name in own)]
        parts += [f"the cycle of the {name}" for name in roles.cycles]
        reasons = [f"Chose a trend by its forecasts from earlier cuts: {words.listed(parts)}."]
        reasons += ["Chose the log link, as its forecasts were better."] * self.chose_logs
        if (fading := self.late.recency.fading) > 1:
            reasons += [f"Chose to halve a row's weight for every {1 / fading:.0%} of the history."]
        if clocks := [columns[p].name for p in roles.clocks if p != roles.time]:
            reasons += [f"Took for no cause, as it only runs on with time: {words.listed(clocks)}."]
        relevance = dict.fromkeys(term.positions, 0.0)
        for curve in term.curves:
            relevance[curve.positions[-1]] += float(curve.heights.std(axis=(0, 1)).mean())
        return Report(term.summary, reasons=reasons, relevance=relevance)


def _links(fit: FitContext) -> list[ScaledTargets]:
    """List the targets, and them under a log link if the loss is open and none is below 0."""
    plain, problem = fit.targets, fit.raw.problem
    if fit.step.loss != "auto" or problem.classes or plain.offsets or plain.targets.low.min() < 0:
        return [plain]
    logged = replace(plain, objective=LogMean(problem.outputs))
    return [plain, logged.on_top_of({}, fit.survey.table_rows)]


def _sample(passes: Passes, targets: ScaledTargets, rule: HeldBack) -> Handle:
    """Draw training rows that are not held back, in the order of their time."""
    raw = targets.raw
    values = len(raw.columns) + 8 * targets.objective.width
    size = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_VALUES // values))
    parts = targets.host_samples(passes, rule, size, "trend")
    return passes.begin("trend", _ordered, parts, raw.problem.time)


def _ordered(parts: list[HostArray], time: int) -> HostArray:
    rows = np.concatenate(parts)
    rows = rows[np.isfinite(rows[:, time])]  # those of test_data need no time
    return np.asfortranarray(rows[rows[:, time].argsort(kind="stable")])


def _grounded(targets: ScaledTargets, roles: Roles, rows: HostArray) -> _Grounding:
    sample, columns = Sample(rows, *targets.goals(rows), targets.starts(rows)), targets.raw.columns
    fitted = solving.fitted(targets.objective, sample, roles)
    curves = [replace(curve, heights=curve.heights * targets.unit) for curve in fitted.curves]
    scale = fitted.scale
    recency = Recency(roles.time, scale.knots[-1], scale.span, _SLOWER * fitted.fading)
    grounded = replace(
        targets,
        offsets={**targets.offsets, KIND: Trend.naming(curves, columns)},
        recency=recency.averaging_one(rows),
        barred=roles.barred(targets.raw),
    )
    return _Grounding(grounded, _error(targets, sample, fitted))


def _error(targets: ScaledTargets, sample: Sample, fitted: FittedCurves) -> float:
    y, errors = targets.raw.targets(sample.rows), []
    for later, scores in fitted.forecasts:
        misses = targets.objective.linked(scores * targets.unit + targets.origin) - y[later]
        errors.append(sample.weight[later] @ ((misses / targets.target_scale) ** 2).sum(axis=1))
    return float(levels.mean_log(np.array(errors)))
