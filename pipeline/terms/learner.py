"""Define how the trainer learns a term, whatever its kind.

The trainer starts a learner of each kind that the fit wants, and picks among their pieces of work.
A trained learner offers its scores for the held-back rows, and gets back its shares.
"""

import importlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import xarray as xr

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.needs import Need
from pipeline.data.splitting.folds import Folds
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.settings.kinds import TERMS
from pipeline.system.passes import Handle, Passes
from pipeline.terms import monotone
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term


class HeldBackRows(NamedTuple):
    """A fit makes every choice on these training rows, before its terms learn them too."""

    rule: HeldBack
    rows: Handle  # to those that judge, as rows × the table's columns


@dataclass(frozen=True)
class FitContext:
    """This holds all that the learners of one fit share."""

    passes: Passes
    steps: Sequence[Fit]  # each nests in the next, so that a learner may share its work among them
    targets: ScaledTargets
    survey: Survey
    held_back: HeldBackRows | None  # None if there are too few, or nothing needs them
    deadline: float  # on the clock of time.perf_counter. Without a time budget it is infinite
    folds: Folds | None

    @property
    def step(self) -> Fit:
        return self.steps[-1]

    @property
    def raw(self) -> Blocks:
        return self.targets.raw

    @property
    def rows_go_together(self) -> bool:
        """Whether a row's neighbours give it away, so that only the held-back rows can judge."""
        return bool(self.held_back and self.held_back.rule.together)

    @cached_property
    def signs(self) -> dict[int, int]:
        """For each monotone column's position, 1 if the scores must rise with it, or else -1."""
        return monotone.signs(self.step, self.raw)

    @cached_property
    def _judges(self) -> tuple[HostArray, HostArray]:
        assert self.held_back
        y, weight = self.targets.goals(self.held_back.rows.result())
        return y, weight / weight.sum()

    @cached_property
    def starts(self) -> HostArray:
        """The held-back rows' scores before any term has learned."""
        assert self.held_back
        return np.asarray(self.targets.starts(self.held_back.rows.result()))

    def log_loss(self, scores: HostArray) -> float:
        """Give the logarithm of the held-back rows' mean loss, so that a fall in it is a share."""
        y, weight = self._judges
        return math.log(max(float(weight @ self.targets.objective.loss(y, scores)), 1e-30))

    def best_shift(self, scores: HostArray | None) -> HostArray:
        """Give the best constant to add to the held-back rows' scores, if those are known."""
        y, weight = self._judges
        if scores is None:
            return np.zeros(1)
        return self.targets.objective.start_on(weight @ y, y, scores, weight)

    def seconds(self, share: float) -> float:
        """Give this share of the time that is left."""
        return share * (self.deadline - time.perf_counter())


class Piece(NamedTuple):
    """A piece is the next thing that a learner could do. Its costs are in operations."""

    do: Callable[[], None]
    promise: float  # the expected fall in the `log_loss` of the whole model
    work: float
    later: float = 0.0  # what it adds to `Trained.term`
    again: float = 0.0  # and what it adds if the test rows are learned too
    needed: bool = False  # whatever it costs
    counts: bool = True  # against the effort's allowance. If not, only its time does

    @property
    def rate(self) -> float:
        return math.inf if self.needed else self.promise / (self.work + self.later)


class Cost(NamedTuple):
    """This estimates what a learner will take, before any row is read."""

    words: str  # for the line that announces the step
    passes: Sequence[str] = ()  # by the names that the log gives them
    work: float = 0.0  # operations
    memory: Need = Need(0, "")
    refit_passes: Sequence[str] = ()  # that learn the test rows


@dataclass(frozen=True)
class Report:
    """A trained learner describes itself in this. All but the last two fields are stored."""

    summary: str  # its term in a few words, for the HTML report
    figures: Mapping[str, float] = field(default_factory=dict)
    variables: xr.Dataset = field(default_factory=xr.Dataset)
    chosen: Mapping[str, Any] = field(default_factory=dict)  # the settings as they ran
    reasons: Sequence[str] = ()
    notes: Sequence[str] = ()
    relevance: Mapping[int, float] = field(default_factory=dict)  # by position, in any unit
    work: float = 0.0  # the operations that training took


class Trained(ABC):
    """This is a term that has been learned, and does not yet know its share in the model."""

    # How many versions of the term it offers. The model gets a blend of them.
    versions: int = 1
    # How many of them, at the end, are no models by themselves, and only add to the other terms.
    additions: int = 0

    @abstractmethod
    def offers(self) -> HostArray | None:
        """Give the held-back rows' scores, as if it had not learned them: versions × rows × width.

        They are in the units of `ScaledTargets.goals`, and include the offsets. It gives None if it
        cannot know them.
        """

    @abstractmethod
    def with_test_rows(self) -> "Trained":
        """Go on to the test rows of `fit.raw`, with every choice as it was made."""

    def moved_to(self, targets: ScaledTargets) -> "Trained":
        """Learn all training rows of these targets, whose offsets are new, by the same choices."""
        return self

    @abstractmethod
    def term(self, shares: HostArray) -> Term:
        """Learn the held-back rows too, and make the term: `unit` × Σ shares · versions.

        The offsets are no part of it.
        """

    @abstractmethod
    def report(self, term: Term | None, share: float, brief: bool) -> Report:
        """Describe the training. There is no `term` if it earned no share. A sweep is `brief`."""

    def doubts(self) -> Sequence[str]:
        """List what it found amiss in the rows, which estimators warn of too."""
        return ()

    def fold_terms(self, term: Term) -> Handle | None:
        """Give a list with the term as each fold would have it, if that needs no further fits."""
        return None


class Learner(ABC):
    """A learner draws and solves one kind of term. Its module names it `LEARNER`."""

    title: ClassVar[str]  # as in "Chose grids alone"
    # The single numbers that it may report. Those with a value have it where the term is absent.
    figures: ClassVar[Mapping[str, float | None]] = {}
    # Whether it can leave out one row at a time, and so may learn the held-back rows at once.
    leaves_rows_out: ClassVar[bool] = False
    # Whether its term obeys `FitContext.signs`. A fit that has any gets no other kind.
    keeps_monotone: ClassVar[bool] = False
    needs_features: ClassVar[bool] = True  # of which a table of nothing but text has none

    @classmethod
    @abstractmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost | None:
        """Estimate the cost, or give None if this fit gets no such term."""

    @classmethod
    def warm_up(cls, steps: Sequence[Fit], gpu: bool) -> None:
        """Use each compiled loop once, so that a fit's time is not that of the compiler."""
        return

    @classmethod
    @abstractmethod
    def start(cls, fit: FitContext) -> Self | None:
        """Do the first, cheap part of the work. None if the rows allow no such term."""

    @abstractmethod
    def trained(self, alone: bool) -> Iterator[Trained]:
        """Do what no piece has done, and yield the outcome for each of the fit's steps."""

    def pieces(self, left: float, rivals: "Rivals") -> Iterator[Piece]:
        """Offer pieces of work to do next, in its order of preference, within `left` operations."""
        return iter(())

    def scores(self) -> HostArray | None:
        """Score the held-back rows as `Trained.offers` does, by what its pieces have made."""
        return None

    @property
    def has_a_term(self) -> bool:
        """Whether `trained` would give anything, after the pieces that were done."""
        return True

    @property
    def is_asked_for(self) -> bool:
        """Whether the user sized it, so that its term is kept whatever its share."""
        return False

    @property
    def gains(self) -> Mapping[int, float]:
        """How much each column has helped it so far, by position."""
        return {}


@dataclass(frozen=True)
class Rivals:
    """These are the other learners of a fit, against which one measures what it could add."""

    fit: FitContext
    learners: Sequence[Learner]

    @property
    def gains(self) -> dict[int, float]:
        return {column: gain for each in self.learners for column, gain in each.gains.items()}

    @cached_property
    def scores(self) -> HostArray:
        """The held-back rows' scores from the best of them, or else from the best constant."""
        found = [scores for each in self.learners if (scores := each.scores()) is not None]
        return min(found, key=self.fit.log_loss, default=self.fit.starts)

    def gap(self, scores: HostArray) -> float:
        """Measure how much more log loss these scores have than theirs."""
        return self.fit.log_loss(scores) - self.fit.log_loss(self.scores)

    def fall(self, scores: HostArray) -> float:
        """Measure how far their log loss would fall in a blend with these scores."""
        blends = (self.scores + share * (scores - self.scores) for share in (0, 0.2, 0.5, 1))
        alone, *blended = map(self.fit.log_loss, blends)
        return max(alone - min(blended), 0)


def kinds() -> dict[str, type[Learner]]:
    """Load every kind of learner that `settings/kinds.py` lists, in the order of their training."""
    modules = {
        name: f"{__package__}.{entry.learner}" for name, entry in TERMS.items() if entry.learner
    }
    return {name: importlib.import_module(module).LEARNER for name, module in modules.items()}


def costs(step: Fit, raw: Blocks) -> dict[str, Cost]:
    """Give the cost of each kind of term that a fit gets, by name."""
    allowed = {n: kind for n, kind in kinds().items() if kind.keeps_monotone or not step.monotone}
    usable = {
        n: kind for n, kind in allowed.items() if len(raw.features) or not kind.needs_features
    }
    return {name: cost for name, kind in usable.items() if (cost := kind.cost(step, raw))}
