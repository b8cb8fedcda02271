"""Define how the trainer learns a term, whatever its kind.

The trainer starts a learner of each kind that the fit wants, and tells each how it stands to the
others. A trained learner offers its scores for the held-back rows, and gets back its shares.
"""

import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Self

import xarray as xr

from pipeline.data.blocks import Blocks, Survey
from pipeline.data.needs import Need
from pipeline.data.splitting.folds import Folds
from pipeline.data.splitting.held_back import HeldBack
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.settings.kinds import TERMS
from pipeline.system.passes import Handle, Passes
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

    def seconds(self, share: float) -> float:
        """Give this share of the time that is left."""
        return share * (self.deadline - time.perf_counter())


class Standing(Enum):
    """This says how a learner stands to the others of its fit."""

    ALONE = auto()  # it is the only one
    BESIDE = auto()
    OUTDONE = auto()  # another promises far more, so it is to spend no more time


class Cost(NamedTuple):
    """This estimates what a learner will take, before any row is read."""

    words: str  # for the line that announces the step
    passes: Sequence[str] = ()  # by the names that the log gives them
    work: float = 0.0  # operations
    memory: Need = Need(0, "")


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

    @abstractmethod
    def offers(self) -> Handle | None:
        """Give the held-back rows' scores, as if it had not learned them: versions × rows × width.

        They are in the units of `ScaledTargets.goals`. It gives None if it cannot know them.
        """

    @abstractmethod
    def term(self, shares: HostArray) -> Term:
        """Learn the held-back rows too, and make the term: `unit` × Σ shares · versions."""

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
    # Whether it can end without more time. Any other is dropped when it is outdone.
    ends_early: ClassVar[bool] = False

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
    def trained(self, standing: Standing) -> Iterator[Trained]:
        """Do the rest of it, and yield the outcome for each of the fit's steps."""

    @property
    def is_asked_for(self) -> bool:
        """Whether the user sized it, so that it is trained in full whatever it promises."""
        return False

    @property
    def wants_trial(self) -> bool:
        """Whether it would cost so much that the learners should first show their promise."""
        return False

    @property
    def gains(self) -> Mapping[int, float]:
        """How much each column has helped it so far, by position."""
        return {}

    def promise(self, gains: Mapping[int, float]) -> float | None:
        """Estimate cheaply the share of the variance that it will explain, given all `gains`."""
        return None


def kinds() -> dict[str, type[Learner]]:
    """Load every kind of learner that `settings/kinds.py` lists, in the order of their training."""
    modules = {name: f"{__package__}.{entry.learner}" for name, entry in TERMS.items()}
    return {name: importlib.import_module(module).LEARNER for name, module in modules.items()}


def costs(step: Fit, raw: Blocks) -> dict[str, Cost]:
    """Give the cost of each kind of term that a fit gets, by name."""
    return {name: cost for name, kind in kinds().items() if (cost := kind.cost(step, raw))}
