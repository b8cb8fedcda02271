"""Learn the text term: choose on a sample in one task, and then go on to all rows."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from pipeline.data.blocks import Blocks
from pipeline.data.needs import Need
from pipeline.data.splitting.held_back import HeldBack
from pipeline.data.table import thinned
from pipeline.data.text import hashing
from pipeline.data.text.hashing import HashedTexts
from pipeline.data.text.lexicon import Lexicon
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Fit
from pipeline.terms.learner import Cost, FitContext, Learner, Piece, Report, Rivals, Trained
from pipeline.terms.targets import ScaledTargets
from pipeline.terms.term import Term
from pipeline.terms.text import design, solving
from pipeline.terms.text.descent import Patience
from pipeline.terms.text.lessons import HELD_BYTES, HeldLesson, StreamedLesson
from pipeline.terms.text.solving import TextSolution
from pipeline.terms.text.term import BYTE_WORK, Text
from pipeline.terms.text.vocabulary import BucketCounts
from pipeline.terms.trend.curves import TrendCurve

# The most rows and scores that one task learns from memory.
_HELD_ROWS, _HELD_SCORES = 2**16, 2**21
# For each effort: the passes over rows in memory, and over a larger table, and the least gain.
_EFFORTS = {"quick": (15, 8, 3e-3), "normal": (60, 12, 3e-4), "best": (300, 60, 2e-5)}
# Of the time that is left: for the first solve, and for each that takes in a few more rows.
_FIRST_TIME, _LATER_TIME = 0.4, 0.2
_PASSES = 30  # training costs about as much as predicting every row so many times


@dataclass(frozen=True)
class TrainedText(Trained):
    """It offers two versions: the whole linear model, and what its words add to its curves.

    The first is sound by itself. The second goes on top of terms that know the other columns
    better than curves do.
    """

    fit: FitContext
    targets: ScaledTargets  # whose training rows the term is to learn
    solutions: Sequence[TextSolution]  # with the words and, for the second version, without them
    gains: Mapping[int, float]

    @property
    def versions(self) -> int:  # type: ignore[override]
        return len(self.solutions)

    @property
    def additions(self) -> int:  # type: ignore[override]
        return len(self.solutions) - 1

    def offers(self) -> HostArray | None:
        if not (held := self.fit.held_back):
            return None
        given = self.fit.targets, self.solutions, held.rows
        return np.asarray(self.fit.passes.call("text", _offered, *given).result())

    def with_test_rows(self) -> Self:
        return self.moved_to(replace(self.targets, raw=self.targets.raw.all_training()))

    def moved_to(self, targets: ScaledTargets) -> Self:
        return replace(self, targets=targets)

    def term(self, shares: HostArray) -> Text:
        fit, targets = self.fit, self.targets
        solutions = self.solutions[: 1 + bool(shares[1:].any())]
        if fit.held_back or targets is not fit.targets:
            solutions = _relearned(fit, targets, solutions)
        worded, *others = solutions
        weights = worded.weights * shares.sum(axis=0)
        for plain in others:
            weights[-len(plain.weights) :] -= shares[1] * plain.weights
        weights[-worded.design.sizes[-1]] += shares.sum(axis=0) * targets.start
        solved = worded.design, weights * targets.unit, worded.penalty
        given = *solved, targets.raw.columns, fit.survey.table_rows
        found: Text = fit.passes.call("text", Text.of, *given).result()
        return found

    def report(self, term: Term | None, share: float, brief: bool) -> Report:
        if not isinstance(term, Text):
            return Report("", reasons=["Chose no words: on the held-back rows they added nothing."])
        return Report(
            term.summary,
            term.figures,
            reasons=[f"Chose {term.summary}."],
            relevance=self.gains,
            work=_PASSES * self.fit.raw.split.train_rows * term.row_work,
        )


@dataclass
class TextLearner(Learner):
    """This has one piece of work, which the trainer always has done, and first."""

    fit: FitContext
    learned: TrainedText | None = None
    is_done: bool = False

    title = "the words of text"
    keeps_monotone, needs_features = True, False
    figures: ClassVar = {"kept_buckets": None}

    @classmethod
    def cost(cls, step: Fit, raw: Blocks) -> Cost | None:
        if not raw.texts:
            return None
        passes = ["count words", "text (a few dozen times)"]
        return Cost("text", passes, _work(raw), Need(2**28, "ignore the text"), passes)

    @classmethod
    def warm_up(cls, steps: Sequence[Fit], gpu: bool) -> None:
        hashed = HashedTexts.of(Lexicon.of({0: "a"}), np.zeros(3))
        BucketCounts.of(hashed).vocabulary(1).features(hashed)

    @classmethod
    def start(cls, fit: FitContext) -> Self | None:
        """With no rows to judge by, words are learned only if there is nothing else."""
        return cls(fit) if fit.held_back or not fit.survey.inputs.varies.any() else None

    def pieces(self, left: float, rivals: Rivals) -> Iterator[Piece]:
        if not self.is_done:
            work = _work(self.fit.raw)
            yield Piece(self._learn, 0, work, work / 4, work / 4, needed=True, counts=False)

    @property
    def has_a_term(self) -> bool:
        return bool(self.learned)

    def trained(self, alone: bool) -> Iterator[TrainedText]:
        learned = self.learned
        assert learned
        learned = replace(learned, solutions=learned.solutions[:1]) if alone else learned
        return itertools.repeat(learned, len(self.fit.steps))

    def _learn(self) -> None:
        fit, held, self.is_done = self.fit, self.fit.held_back, True
        targets, most = fit.targets, _held_rows(fit.targets)
        lesson = StreamedLesson(fit.passes, targets, held.rule if held else HeldBack(0))
        is_large, is_all = fit.raw.split.train_rows > most, not fit.survey.inputs.varies.any()
        patience = _patience(fit, False, _FIRST_TIME / (1 + is_large))
        given = targets, design.curves(fit), lesson.sample(most), held and held.rows, patience
        solutions, gains = fit.passes.call("text", _chosen, *given).result()
        if is_all and not solutions[0].design.vocabularies:
            raise InputError(
                "No word or part of one is in three training rows, and there is no other input. "
                "Add rows, or another input."
            )
        if gains or is_all:
            if is_large:
                patience = _patience(fit, True, _FIRST_TIME).from_now()
                solutions = [solution.relearned(lesson, patience) for solution in solutions]
            self.learned = TrainedText(fit, targets, solutions, gains)


def _lexicons(raw: Blocks) -> list[Lexicon]:
    return [raw.columns[position].texts for position in raw.texts]


def _work(raw: Blocks) -> float:
    length = sum(lexicon.mean_length for lexicon in _lexicons(raw))
    return _PASSES * raw.split.train_rows * length * BYTE_WORK


def _held_rows(targets: ScaledTargets) -> int:
    by_text = hashing.rows_within(HELD_BYTES, _lexicons(targets.raw))
    return min(_HELD_ROWS, _HELD_SCORES // targets.objective.width, max(by_text, 64))


def _patience(fit: FitContext, streamed: bool, share: float) -> Patience:
    held, passes, gain = _EFFORTS[fit.step.effort]
    return Patience(passes if streamed else held, gain, fit.seconds(share))


def _chosen(
    targets: ScaledTargets,
    curves: Sequence[TrendCurve],
    sample: HostArray,
    held_back: HostArray | None,
    patience: Patience,
) -> tuple[list[TextSolution], dict[int, float]]:
    lesson, patience = HeldLesson.of(targets, sample), patience.from_now()
    blank = TextSolution.blank(lesson, curves)
    if held_back is None:
        return [blank.solved(lesson, patience)], {}
    judges = HeldLesson.of(targets, thinned(held_back, _held_rows(targets)))
    *solutions, gains = solving.chosen(blank, lesson, judges, patience)
    return list(solutions), gains


def _relearned(
    fit: FitContext, targets: ScaledTargets, solutions: Sequence[TextSolution]
) -> list[TextSolution]:
    """Go on to all training rows of these targets: in one task if they are few, or by passes."""
    lesson, rows = StreamedLesson(fit.passes, targets, HeldBack(0)), targets.raw.split.train_rows
    if rows <= 1.5 * _held_rows(targets):
        given = targets, lesson.sample(rows), solutions, _patience(fit, False, _LATER_TIME)
        return list(fit.passes.call("text", _relearned_here, *given).result())
    patience = _patience(fit, True, _LATER_TIME).from_now()
    patience = patience._replace(passes=patience.passes // 2)
    return [solution.relearned(lesson, patience) for solution in solutions]


def _relearned_here(
    targets: ScaledTargets, rows: HostArray, solutions: Sequence[TextSolution], patience: Patience
) -> list[TextSolution]:
    lesson, patience = HeldLesson.of(targets, rows), patience.from_now()
    return [solution.relearned(lesson, patience) for solution in solutions]


def _offered(
    targets: ScaledTargets, solutions: Sequence[TextSolution], rows: HostArray
) -> HostArray:
    def offered(judges: HeldLesson) -> HostArray:
        worded, *others = (solution.scores(judges) for solution in solutions)
        return np.stack([worded, *(judges.block.scores + worded - plain for plain in others)])

    batches = hashing.batches(rows, _lexicons(targets.raw))
    return np.concatenate([offered(HeldLesson.of(targets, some)) for some in batches], axis=1)


LEARNER = TextLearner
