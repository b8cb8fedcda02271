"""The one trainer, behind the command, sweeps, folds and the estimators.

It surveys the rows and holds some back. While its allowance lasts, it has that piece of work done
which should lower their loss fastest. It then blends the terms on those rows. It knows no learner
and no objective by name.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.judging.wild_targets import sentinel_notes
from pipeline.data.splitting.folds import Folds
from pipeline.errors import InputError
from pipeline.fitting import blend, folding, ids, levelling, links, surveying
from pipeline.fitting.allowance import Allowance
from pipeline.fitting.decision import Cuts, Decision
from pipeline.model.evidence import Evidence
from pipeline.model.model import Fallback, Model
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.settings.thresholds import ThresholdRule
from pipeline.system.passes import Handle, Passes, timed_as
from pipeline.terms import learner
from pipeline.terms.learner import FitContext, Learner, Piece, Rivals, Trained
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.trend.history import TrendFits

_FALLBACK_SHARE = 0.3


@dataclass(frozen=True)
class TrainedModel:
    """A model that is trained and not yet tested, with the learners of its terms."""

    model: Model
    fit: FitContext
    learners: Mapping[str, Trained]  # by kind, even those that earned no share
    shares: Mapping[str, HostArray]  # of the model's terms: versions × width
    offers: Mapping[str, HostArray]  # those that the blend has asked for
    reasons: Sequence[str]
    shift: HostArray  # what the held-back rows added to the learned scores
    history: TrendFits | None  # if the model has a trend
    fallback: "TrainedModel | None" = None
    decision: Decision | None = None

    def held_back_predictions(self) -> Handle | None:
        """Predict the held-back rows, as the model did before it learned them, if it can."""
        if (scores := _held_back(self.fit, self.learners, self.shares, self.offers)) is None:
            return None
        targets = self.fit.targets
        scores = (scores + self.shift) * targets.unit + targets.origin
        return self.fit.passes.call("intervals", self.model.objective.linked, scores)

    def held_back_loss(self) -> float | None:
        """Give the mean loss of the same predictions."""
        scores = _held_back(self.fit, self.learners, self.shares, self.offers)
        return None if scores is None else math.exp(self.fit.log_loss(scores + self.shift))

    @cached_property
    def refitted(self) -> Mapping[str, Trained]:
        """The learners of a model with no trend, once they have learned the test rows too."""
        return {name: self.learners[name].with_test_rows() for name in self.shares}

    def with_test_rows(self) -> Model:
        """Make the model that has also learned the test rows, by the same choices."""
        if self.history:
            targets = replace(self.history.with_test_rows(), objective=self.fit.targets.objective)
            model = _on_trend(targets, self.learners, self.shares)
        else:
            targets = self.fit.targets
            model = _assembled(targets, self.refitted, self.shares, self.shift)
            model = levelling.balanced(self.fit.passes, targets.raw, model, with_tests=True)
        assert self.model.evidence
        rows = self.fit.raw.all_training().split.train_rows / self.fit.raw.split.train_rows
        return replace(model, evidence=self.model.evidence.times(rows, targets.recency))

    def doubts(self, from_file: bool = True) -> list[str]:
        """List what was amiss in the training rows, which must still be readable."""
        problem = self.fit.raw.problem
        found = [wild.note for wild in problem.wild]
        found += [doubt for each in self.learners.values() for doubt in each.doubts()]
        found += self.decision.doubts if self.decision else ()
        return found if from_file else [*found, *sentinel_notes(problem, from_file=False)]

    def deciding(self, decision: Decision | None) -> "TrainedModel":
        """Give the same model with a threshold, which holds for the rows of its fallback too."""
        if not (decision and self.model.classifier):
            return self
        weights = decision.class_weights(self.fit.raw.problem.positive)
        objective = replace(self.model.classifier, class_weights=weights)
        return replace(
            self,
            model=replace(self.model, objective=objective),
            fit=replace(self.fit, targets=replace(self.fit.targets, objective=objective)),
            reasons=[*self.reasons, *decision.reasons],
            fallback=self.fallback and self.fallback.deciding(decision),
            decision=decision,
        )


def train(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, folds: Folds | None = None, full: bool = True
) -> Iterator[TrainedModel]:
    """Train steps that nest, smallest first. They share the survey and what their learners can.

    A `full` model is one for new rows: if a column of ids carries the target, it gets a fallback.
    """
    for trained in _with_fallbacks(passes, steps, raw, folds, full):
        yield trained.deciding(_decision(trained))


def _decision(trained: TrainedModel) -> Decision | None:
    """Settle the step's threshold, if it has one."""
    fit, given = trained.fit, trained.fit.step.threshold
    if not isinstance(given, str | Mapping):
        return Decision(given) if given else None
    if not (fit.held_back and (predictions := trained.held_back_predictions())):
        raise InputError(
            "This fit has no held-back rows on which to choose a threshold, as it has very few "
            "rows or passes through them all. Give threshold a probability."
        )
    rows, problem = fit.held_back.rows.result(), fit.raw.problem
    probability = predictions.result()[:, problem.positive]
    cuts = Cuts.of(probability, problem.labels(rows) == problem.positive, problem.weights(rows))
    return cuts.meeting(ThresholdRule.of(given)) if isinstance(given, str) else cuts.cheapest(given)


def _with_fallbacks(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, folds: Folds | None, full: bool
) -> Iterator[TrainedModel]:
    begun = time.perf_counter()
    found = ids.carrying(passes, raw, raw.problem.inputs(steps[-1].inputs)) if full else None
    if not found or ((raw.features.column == found.position).all() and not raw.texts):
        yield from _blended(passes, steps, raw, folds, full, begun)
        return
    column = raw.columns[found.position]
    # The second model predicts only the rows of new ids, so it gets less of the work and the time.
    with timed_as("fallback", passes.seconds):
        try:
            others = folding.by_ids(passes, raw, found.position)
            fallbacks = list(_blended(passes, steps, others, None, full, begun, _FALLBACK_SHARE))
        except InputError as error:
            raise InputError(
                f"The ids in {column.name!r} carry the target, and a fit for new ones failed: "
                f"{error} Or else set groups={column.name}."
            ) from None
    owed = (time.perf_counter() - begun) / 2  # for testing it, and teaching it the test rows
    usuals = _blended(passes, steps, raw, folds, full, begun - owed)
    for usual, other in zip(usuals, fallbacks, strict=True):
        fallback = Fallback(found.position, found.known, found.names, other.model)
        yield replace(usual, model=replace(usual.model, fallback=fallback), fallback=other)


def _blended(
    passes: Passes,
    steps: Sequence[Fit],
    raw: Blocks,
    folds: Folds | None,
    full: bool,
    begun: float,
    share: float = 1.0,
) -> Iterator[TrainedModel]:
    """Train with this share of the steps' effort, and of a time budget that has `begun`."""
    step, surveying_since = steps[-1], time.perf_counter()
    deadline = begun + share * (step.time_budget or math.inf)
    kinds = {name: learner.kinds()[name] for name in learner.costs(step, raw)}
    withheld = step.grows or not all(kind.leaves_rows_out for kind in kinds.values())
    judges = step.chooses_threshold or (full and not raw.problem.classes)
    compared = full and step.calibrates and not judges
    survey, held_back = surveying.surveyed(passes, raw, withheld, judges, compared)
    targets = ScaledTargets.surveyed(raw, survey, step)
    fit = FitContext(passes, steps, targets, survey, held_back, deadline, folds)
    history = TrendFits.of(fit)
    surveyed = time.perf_counter() - surveying_since  # with the trend, which is also fitted again
    allowance = Allowance.of(step, raw, share, deadline, surveyed, passes.lanes())
    fit, linking = (replace(fit, targets=history.early), []) if history else links.chosen(fit)
    targets = fit.targets
    has_features = (survey.inputs.varies & targets.allowed).any()
    kinds = {name: kind for name, kind in kinds.items() if has_features or not kind.needs_features}
    started = {name: each for name, kind in kinds.items() if (each := kind.start(fit))}
    while chosen := _next_piece(fit, started, allowance):
        allowance.spend(*chosen)
    going = {name: each for name, each in started.items() if each.has_a_term}
    reasons = linking + [
        f"Spent no more on {each.title}, which promised too little for its cost."
        for name, each in started.items()
        if name not in going
    ]
    evidence = _evidence(fit, history.late if history else targets, list(started.values()))
    asked = [name for name, each in going.items() if each.is_asked_for and withheld]
    outcomes = [each.trained(len(going) == 1 and not history) for each in going.values()]
    for _, *outcome in zip(steps, *outcomes, strict=True):
        learners = dict(zip(going, outcome, strict=True))
        shares, offers = _shares(fit, learners, asked)
        earned = [f"{kinds[n].title} {own.sum(axis=0).mean():.2f}" for n, own in shares.items()]
        blended = [f"Chose the shares on the held-back rows: {words.listed(earned)}."]
        shift = np.zeros(1)
        if history:
            model = _on_trend(history.late, learners, shares)
        else:
            if targets.objective.centres and held_back:
                shift = fit.best_shift(_held_back(fit, learners, shares, offers))
            model = levelling.balanced(passes, raw, _assembled(targets, learners, shares, shift))
        model = replace(model, evidence=evidence)
        why = reasons + blended * (len(shares) + bool(history) > 1)
        yield TrainedModel(model, fit, learners, shares, offers, why, shift, history)


def _evidence(fit: FitContext, targets: ScaledTargets, learners: Sequence[Learner]) -> Evidence:
    """Sum up the training rows, and how the best of the learners does on those held back."""
    if fit.held_back:
        rows, scores = fit.held_back.rows.result(), Rivals(fit, learners).scores
        left = math.exp(fit.log_loss(scores) - fit.log_loss(fit.starts))
    else:
        rows, scores, left = (own := fit.survey.table_rows), fit.targets.starts(own), 1.0
    y, weight = fit.targets.goals(rows)
    curvature = targets.objective.slopes(y, scores, weight / weight.sum()).curvature.sum(axis=0)
    return Evidence.of(targets).judged(curvature, left)


def _next_piece(
    fit: FitContext, learners: Mapping[str, Learner], allowance: Allowance
) -> tuple[str, Piece] | None:
    """Find the piece that lowers the loss fastest, of the first that each learner can afford."""
    found = []
    for name, each in learners.items():
        rivals = Rivals(fit, [other for other in learners.values() if other is not each])
        pieces = each.pieces(allowance.left(name), rivals)
        found += [(name, p) for p in islice(filter(partial(allowance.allows, name), pieces), 1)]
    return max(found, key=lambda pair: pair[1].rate, default=None)


def _held_back(
    fit: FitContext,
    learners: Mapping[str, Trained],
    shares: Mapping[str, HostArray],
    known: Mapping[str, HostArray],
) -> HostArray | None:
    """Blend the held-back rows' learned scores, if every term with a share can offer them."""
    offers = [known[name] if name in known else learners[name].offers() for name in shares]
    found = [each for each in offers if each is not None]
    if len(found) < len(offers):
        return None
    if not found:
        return fit.starts
    return blend.scores(fit.starts, np.concatenate(list(shares.values())), *found)


def _assembled(
    targets: ScaledTargets,
    learners: Mapping[str, Trained],
    shares: Mapping[str, HostArray],
    shift: HostArray,
) -> Model:
    terms = {name: learners[name].term(shares[name]) for name in reversed(list(shares))}
    rest = 1 - sum(own.sum(axis=0) for own in shares.values())
    intercept = (rest * targets.start + shift) * targets.unit + targets.origin
    return Model({**targets.offsets, **terms}, targets.objective.times(targets.unit), intercept)


def _on_trend(
    targets: ScaledTargets, learners: Mapping[str, Trained], shares: Mapping[str, HostArray]
) -> Model:
    """Assemble the model on a later trend, whose level no other rows may shift."""
    moved = {name: learners[name].moved_to(targets) for name in shares}
    return _assembled(targets, moved, shares, np.zeros(1))


def _shares(
    fit: FitContext, learners: Mapping[str, Trained], asked: Sequence[str]
) -> tuple[dict[str, HostArray], dict[str, HostArray]]:
    """Weigh the terms. One that earns no share is left out, unless it was `asked` for."""
    whole, offers = np.ones((1, fit.targets.objective.width)), {}
    shares = dict.fromkeys(learners, whole)
    has_trend = bool(fit.targets.recency)  # which is a whole model, that the others must improve
    if fit.held_back and sum(each.versions for each in learners.values()) + has_trend > 1:
        offers = {
            name: own for name, each in learners.items() if (own := each.offers()) is not None
        }
        offering = map(learners.__getitem__, offers)
        adds = [
            v >= each.versions - each.additions for each in offering for v in range(each.versions)
        ]
        given = fit.targets, fit.held_back.rows, np.array(adds), *offers.values()
        found = fit.passes.call("blend", blend.held_back_shares, *given).result()
        ends = np.cumsum([learners[name].versions for name in offers])
        parts = dict(zip(offers, np.split(found, ends[:-1]), strict=True))
        shares = {name: own for name, own in parts.items() if own.any() or name in asked}
        shares = shares if shares or has_trend else dict([parts.popitem()])
    if (
        sum(map(len, shares.values())) == 1 and not has_trend
    ):  # with nothing to blend, a term is taken whole
        shares = dict.fromkeys(shares, whole)
    return shares, offers
