"""Let a finished model learn further rows, for `start_from` and for `partial_fit` alike.

Its offsets go first, as in a fit. Then its level moves by the rows' share, and each other term
learns what is left. It knows no term by name, but for the one that it may add.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.features import Features
from pipeline.data.problem import Problem
from pipeline.data.splitting.split import Split
from pipeline.errors import InputError
from pipeline.fitting import surveying
from pipeline.model.evidence import Evidence
from pipeline.model.model import Fallback, Model
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments
from pipeline.objectives.log_mean import LogMean
from pipeline.objectives.squared import Squared
from pipeline.settings.kinds import TERMS
from pipeline.system.passes import Passes
from pipeline.terms import choosing, later_categories
from pipeline.terms.further_rows import FurtherRows, ScoredBlock
from pipeline.terms.later_categories import LaterCategories
from pipeline.terms.recency import reached
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term

_DOUBTED_ROWS = 20  # that join the first further rows, to guess what a model has not kept


@dataclass(frozen=True)
class _ScoringSource:
    """This reads a table's training rows, and scores them by a model."""

    targets: ScaledTargets
    model: Model

    def ahead(self, blocks: Sequence[range]) -> Iterator[range]:
        return iter(blocks)

    def read(self, block: range, sampled: int | None = None) -> ScoredBlock:
        targets, raw = self.targets, self.targets.raw
        sampled = min(sampled or raw.split.train_rows, raw.split.train_rows)
        rows = raw.table_rows(block, test=False, sample=raw.split.sample(block, sampled, "further"))
        rows = rows[raw.problem.weights(rows) > 0]
        y, weight = targets.goals(rows)
        scores = self.model.scores(rows) if len(rows) else np.zeros((0, targets.objective.width))
        weight, scores = weight * (raw.split.train_rows / sampled), scores - targets.origin
        return ScoredBlock(targets.objective, rows, y, weight, scores / targets.unit)


def blocks(model: Model, problem: Problem, split: Split, given: Problem | None = None) -> Blocks:
    """View further rows as a fit does, and refuse those for which the model's loss is undefined.

    Their features are the plain values of the model's columns, as none is chosen anew.
    """
    read = [(problem.table.names[position], "value", "") for position in model.positions]
    raw = Blocks(problem, Features.bound(read, problem.table.columns), split, given=given)
    choosing.check_rows(raw, model.objective)
    return raw


def continued(
    passes: Passes, model: Model, raw: Blocks, earlier: Moments, survey: Survey | None = None
) -> Model:
    """Give the model that has also learned the training rows of `raw`, which has its columns.

    `earlier` describes the targets that it has learned, in case it has kept no evidence of them.
    """
    survey = survey or surveying.alone(passes, raw)
    if not survey.weight:
        raise InputError("Every row to learn has weight 0. Give some rows more.")
    if isinstance(model.objective, LogMean) and (survey.targets.low < 0).any():
        raise InputError(
            "The model's fit chose the log link, and these rows have a target below 0. Correct "
            "them, or fit all rows again with loss=squared."
        )
    return _with_fallbacks(passes, model.reading(raw.columns), raw, survey, earlier)


def scaled_targets(model: Model, raw: Blocks, evidence: Evidence) -> ScaledTargets:
    """Give the targets of these rows, scaled and weighted as the model's earlier rows were."""
    targets = ScaledTargets(
        raw=raw,
        objective=model.objective,
        targets=evidence.targets,
        factors=np.array([evidence.factor]),
        weighted_mean=evidence.baseline,
        recency=evidence.recency,
    )
    return replace(targets, objective=model.objective.times(1 / targets.unit))


def _with_fallbacks(
    passes: Passes, model: Model, raw: Blocks, survey: Survey, earlier: Moments
) -> Model:
    """Each of them learns all rows, as it did in the fit."""

    def going_on(fallback: Fallback | None) -> Fallback | None:
        if not fallback:
            return None
        return replace(
            fallback, model=_with_fallbacks(passes, fallback.model, raw, survey, earlier)
        )

    own = _learned(passes, model, raw, survey, earlier)
    fallback, plain = going_on(model.fallback), going_on(model.without_history)
    if fallback and fallback.names is not None and later_categories.KIND in own.terms:
        ids = dict(zip(fallback.names, fallback.known.tolist(), strict=True))
        ids |= own.terms[later_categories.KIND].levels.get(fallback.position, {})
        fallback = replace(fallback, known=np.array(list(ids.values())), names=list(ids))
    return replace(own, fallback=fallback, without_history=plain)


def _learned(passes: Passes, whole: Model, raw: Blocks, survey: Survey, earlier: Moments) -> Model:
    """Give the model without its fallbacks, after these rows."""
    model = replace(whole, fallback=None, without_history=None)
    evidence = model.evidence or Evidence.guessed(earlier)
    evidence, faded = _aged(evidence, survey.table_rows)
    targets = scaled_targets(model, raw, evidence)
    usual = np.ones(model.objective.width) if evidence.curvature is None else evidence.curvature
    given = raw.columns, targets.unit, evidence.weight, faded, usual, evidence.noise
    rows = FurtherRows(passes, _ScoringSource(targets, model), raw.holding(test=False), *given)
    before = rows.sample
    if evidence.curvature is None:
        evidence = evidence.judged(*_guessed(before, targets.start))
        rows = replace(rows, curvature=np.asarray(evidence.curvature), noise=evidence.noise)
    later = model.terms.get(later_categories.KIND, LaterCategories())
    assert isinstance(later, LaterCategories)
    later = later.admitting(_known(whole), rows)
    terms: dict[str, Term] = {later_categories.KIND: later} if later.columns else {}
    terms |= {name: term for name, term in model.terms.items() if name not in terms}
    offsets = [name for name in terms if not TERMS[name].learner]
    for name in (*offsets, None, *reversed([name for name in terms if name not in offsets])):
        if name is None:
            sample, penalty = rows.sample, rows.earlier * rows.curvature[None]
            shift = sample.shifts(np.zeros(len(sample.y), int), penalty)[0]
            model = replace(model, intercept=model.intercept + shift * targets.unit)
        elif (term := terms[name].continued(rows)) is not terms[name]:
            model = replace(model, terms={**model.terms, name: term})
        else:
            continue
        rows = replace(rows, source=_ScoringSource(targets, model))
    weight = float(before.weight.sum())
    curvature = before.objective.slopes(before.y, before.scores, before.weight).curvature.sum(0)
    means = survey.class_weight / survey.weight
    evidence = evidence.including(survey.targets, means, weight, curvature / weight)
    if isinstance(objective := model.objective, Squared) and objective.floor is not None:
        floor = np.where(survey.targets.low < 0, -np.inf, objective.floor)
        model = replace(model, objective=replace(objective, floor=floor))
    if intervals := model.intervals:
        some = before
        for fallback in whole.fallbacks:
            some = some[~fallback.is_needed(some.rows)]
        predictions = objective.linked(some.scores * targets.unit + targets.origin)
        seen = some.rows, predictions, raw.targets(some.rows), whole.codes
        model = replace(model, intervals=intervals.continued(*seen, survey.targets))
    return replace(model, evidence=evidence)


def _aged(evidence: Evidence, rows: HostArray) -> tuple[Evidence, float]:
    """Move the evidence on to the time of these rows, and give what its weights are faded by."""
    if not (recency := evidence.recency):
        return evidence, 1.0
    passed = reached(rows[:, recency.position], recency.end) - recency.end
    recency = replace(recency, end=recency.end + passed, span=recency.span + passed)
    faded = 0.5 ** (recency.fading * passed / recency.span)
    return replace(evidence, recency=recency, weight=evidence.weight * faded), faded


def _guessed(block: ScoredBlock, start: HostArray) -> tuple[HostArray, float]:
    """Guess the usual curvature, and the share of the loss that the model leaves."""
    shares, trust = block.weight / block.weight.sum(), len(block.y) / (len(block.y) + _DOUBTED_ROWS)
    both = block.scores, start + 0 * block.scores
    own, plain = (block.objective.slopes(block.y, s, shares).curvature.sum(axis=0) for s in both)
    left, whole = (shares @ block.objective.loss(block.y, scores) for scores in both)
    return plain + trust * (own - plain), 0.5 + trust * (min(left / (whole or 1), 1) - 0.5)


def _known(model: Model) -> dict[int, HostArray]:
    """Give the codes of the categories that a model's own terms know, and of any ids."""
    known = dict(replace(model, fallback=None, without_history=None).codes)
    if (fallback := model.fallback) and fallback.names is not None:
        known[fallback.position] = fallback.known
    return known
