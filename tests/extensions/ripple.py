"""A ripple is a quick wave in the first input, whose height one Newton step finds."""

import itertools
import operator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from pipeline.terms.learner import Cost, FitContext, Learner, Report, Trained
from pipeline.terms.term import Term


@dataclass(frozen=True)
class Ripple(Term):
    position: int
    height: np.ndarray  # for each score

    @property
    def positions(self):
        return [self.position]

    def scores(self, block):
        return np.sin(300 * block[:, [self.position]]) * self.height

    def variables(self, forms):
        attributes = {"column": forms[self.position].name}
        return xr.Dataset({"height": ("score", self.height)}, attrs=attributes)

    @classmethod
    def stored(cls, group, forms):
        return cls([form.name for form in forms].index(group.column), group["height"].values)

    def onnx(self, g, block):
        return g("Mul", g("Sin", g("Mul", g.columns(block, [self.position]), 300.0)), self.height)


def _sums(raw, targets, rule, wave, block):
    rows = raw.table_rows(block, test=False)
    rows = rows[~rule.of(raw, block, rows)[0]]
    (y, weight), h = targets.goals(rows), wave.scores(rows)
    descent, curvature = targets.objective.slopes(y, targets.start + 0 * h, weight)
    return np.array([(h * descent).sum(axis=0), (h * h * curvature).sum(axis=0)])


@dataclass(frozen=True)
class RippleLearner(Learner, Trained):
    fit: FitContext
    ripple: Ripple

    title = "a ripple"

    @classmethod
    def cost(cls, step, raw):
        return Cost("a ripple", ["ripple"])

    @classmethod
    def start(cls, fit):
        return cls(fit, Ripple(int(fit.raw.features.column[0]), np.ones(1)))

    def trained(self, alone):
        fit = self.fit
        given = _sums, operator.add, fit.raw, fit.targets, fit.held_back.rule, self.ripple
        sums = fit.passes.reduce("ripple", fit.raw.holding(test=False), *given).result()
        done = replace(self, ripple=replace(self.ripple, height=sums[0] / sums[1]))
        return itertools.repeat(done, len(fit.steps))

    def offers(self):
        rows = self.fit.held_back.rows.result()
        scores = self.fit.targets.start + self.ripple.scores(rows)
        return scores[None]

    def with_test_rows(self):
        raw = replace(self.fit.raw, split=self.fit.raw.split.all_training())
        return next(
            replace(
                self, fit=replace(self.fit, targets=replace(self.fit.targets, raw=raw))
            ).trained(True)
        )

    def term(self, shares):
        return replace(self.ripple, height=shares[0] * self.ripple.height * self.fit.targets.unit)

    def report(self, term, share, brief):
        return Report("a ripple", {"ripple_share": share})


TERM, LEARNER = Ripple, RippleLearner
