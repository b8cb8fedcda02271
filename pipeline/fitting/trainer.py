"""The one trainer, behind the command, sweeps, folds and the estimators.

It surveys the rows, holds some back, has each kind of term learned, and blends the terms on those
rows. It knows no term and no objective by name.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.judging.wild_targets import sentinel_notes
from pipeline.data.splitting.folds import Folds
from pipeline.errors import InputError
from pipeline.fitting import blend, folding, ids, surveying
from pipeline.model.model import Fallback, Model
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.system.passes import Handle, Passes, timed_as
from pipeline.terms import learner
from pipeline.terms.learner import FitContext, Learner, Standing, Trained
from pipeline.terms.targets import ScaledTargets

# A learner is outdone if it promises less than this share of what the best does.
_OUTDONE = 0.6


@dataclass(frozen=True)
class TrainedModel:
    """A model that is trained and not yet tested, with the learners of its terms."""

    model: Model
    fit: FitContext
    learners: Mapping[str, Trained]  # by kind, even those that earned no share
    shares: Mapping[str, HostArray]  # of the model's terms: versions × width
    offers: Mapping[str, Handle]  # those that the blend has asked for
    reasons: Sequence[str]
    fallback: "TrainedModel | None" = None

    def held_back_predictions(self) -> Handle | None:
        """Predict the held-back rows, as the model did before it learned them, if it can."""
        offers = [self.offers.get(name) or self.learners[name].offers() for name in self.shares]
        if not all(offers):
            return None
        shares = np.concatenate(list(self.shares.values()))
        return self.fit.passes.call(
            "intervals", blend.predictions, self.fit.targets, shares, *offers
        )

    def doubts(self, from_file: bool = True) -> list[str]:
        """List what was amiss in the training rows, which must still be readable."""
        problem = self.fit.raw.problem
        found = [wild.note for wild in problem.wild]
        found += [doubt for each in self.learners.values() for doubt in each.doubts()]
        return found if from_file else [*found, *sentinel_notes(problem, from_file=False)]


def train(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, folds: Folds | None = None, full: bool = True
) -> Iterator[TrainedModel]:
    """Train steps that nest, smallest first. They share the survey and what their learners can.

    A `full` model is one for new rows: if a column of ids carries the target, it gets a fallback.
    """
    found = ids.carrying(passes, raw, raw.problem.inputs(steps[-1].inputs)) if full else None
    if not found or (raw.features.column == found.position).all():
        yield from _blended(passes, steps, raw, folds, full)
        return
    column = raw.columns[found.position]
    steps = [replace(step, time_budget=step.time_budget and step.time_budget / 2) for step in steps]
    with timed_as("fallback", passes.seconds):
        try:
            others = folding.by_ids(passes, raw, found.position)
            fallbacks = list(_blended(passes, steps, others, None, full))
        except InputError as error:
            raise InputError(
                f"The ids in {column.name!r} carry the target, and a fit for new ones failed: "
                f"{error} Or else set groups={column.name}."
            ) from None
    names = column.names_of(found.known) if column.text else None
    for usual, other in zip(_blended(passes, steps, raw, folds, full), fallbacks, strict=True):
        fallback = Fallback(found.position, found.known, names, other.model)
        yield replace(usual, model=replace(usual.model, fallback=fallback), fallback=other)


def _blended(
    passes: Passes, steps: Sequence[Fit], raw: Blocks, folds: Folds | None, full: bool
) -> Iterator[TrainedModel]:
    step = steps[-1]
    deadline = time.perf_counter() + (step.time_budget or math.inf)
    kinds = {name: kind for name, kind in learner.kinds().items() if kind.cost(step, raw)}
    withheld = not all(kind.leaves_rows_out for kind in kinds.values())
    survey, held_back = surveying.surveyed(passes, raw, withheld, full and not raw.problem.classes)
    targets = ScaledTargets.surveyed(raw, survey, step)
    fit = FitContext(passes, steps, targets, survey, held_back, deadline, folds)
    started = {name: each for name, kind in kinds.items() if (each := kind.start(fit))}
    standings, reasons = _standings(started)
    outcomes = [started[name].trained(standing) for name, standing in standings.items()]
    for outcome in zip(*outcomes, strict=True):
        learners = dict(zip(standings, outcome, strict=True))
        asked = [name for name in learners if started[name].is_asked_for and withheld]
        shares, offers = _shares(fit, learners, asked)
        terms = {name: learners[name].term(shares[name]) for name in reversed(list(shares))}
        rest = 1 - sum(own.sum(axis=0) for own in shares.values())
        model = Model(
            terms, targets.objective, rest * targets.start * targets.unit + targets.origin
        )
        earned = [f"{kinds[n].title} {own.sum(axis=0).mean():.2f}" for n, own in shares.items()]
        blended = [f"Chose the shares on the held-back rows: {words.listed(earned)}."]
        yield TrainedModel(
            model, fit, learners, shares, offers, reasons + blended * (len(shares) > 1)
        )


def _standings(learners: Mapping[str, Learner]) -> tuple[dict[str, Standing], list[str]]:
    """Decide which learners go on, by a trial if one would cost much, and give the reason."""
    outdone, reasons = [], []
    if len(learners) > 1 and any(each.wants_trial for each in learners.values()):
        gains = {column: gain for each in learners.values() for column, gain in each.gains.items()}
        shown = {n: p for n, each in learners.items() if (p := each.promise(gains)) is not None}
        least = _OUTDONE * max(shown.values(), default=0)
        outdone = [n for n, p in shown.items() if p < least > 0 and not learners[n].is_asked_for]
        told = " and ".join(f"{max(p, 0):.0%} for {learners[n].title}" for n, p in shown.items())
        reasons = [
            f"Spent no more time on {learners[n].title}. In trials, the share of the variance that "
            f"was explained was {told}."
            for n in outdone
        ]
    going = [name for name, each in learners.items() if name not in outdone or each.ends_early]
    usual = Standing.BESIDE if len(going) > 1 else Standing.ALONE
    return {name: Standing.OUTDONE if name in outdone else usual for name in going}, reasons


def _shares(
    fit: FitContext, learners: Mapping[str, Trained], asked: Sequence[str]
) -> tuple[dict[str, HostArray], dict[str, Handle]]:
    """Weigh the terms. One that earns no share is left out, unless it was `asked` for."""
    whole, offers = np.ones((1, fit.targets.objective.width)), {}
    shares = dict.fromkeys(learners, whole)
    if fit.held_back and sum(each.versions for each in learners.values()) > 1:
        offers = {name: own for name, each in learners.items() if (own := each.offers())}
        given = fit.targets, fit.held_back.rows, *offers.values()
        found = fit.passes.call("blend", blend.held_back_shares, *given).result()
        ends = np.cumsum([learners[name].versions for name in offers])
        parts = dict(zip(offers, np.split(found, ends[:-1]), strict=True))
        shares = {name: own for name, own in parts.items() if own.any() or name in asked}
        shares = shares or dict([parts.popitem()])
    if sum(map(len, shares.values())) == 1:  # with nothing to blend, a term is taken whole
        shares = dict.fromkeys(shares, whole)
    return shares, offers
