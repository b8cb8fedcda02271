"""Solve for the text term's weights, and choose its penalty and its columns on held-back rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.terms.text import descent
from pipeline.terms.text.descent import Patience
from pipeline.terms.text.design import TextDesign
from pipeline.terms.text.lessons import HeldLesson, Lesson
from pipeline.terms.text.vocabulary import Vocabulary
from pipeline.terms.trend.curves import TrendCurve

_MOST_WEIGHTS = 2**22
# Penalties are counted in rows of average curvature. They are tried from the first downwards.
_FIRST_PENALTY, _STRIDE, _MOST_TRIED, _UNJUDGED_PENALTY = 16.0, 4.0, 7, 1.0
# Words must lower the held-back loss by this share, and by so many standard errors.
_LEAST_GAIN, _ERRORS = 0.002, 1.0


@dataclass(frozen=True, eq=False)
class TextSolution:
    """These are a design's weights, and what they were solved with."""

    design: TextDesign
    weights: HostArray  # features × scores, in float32
    penalty: float
    row: float  # the curvature of an average row

    @classmethod
    def blank(cls, lesson: HeldLesson, curves: Sequence[TrendCurve]) -> Self:
        block, objective = lesson.block, lesson.block.objective
        row = float(objective.slopes(block.y, block.scores, block.weight).curvature.mean())
        design = TextDesign(_vocabularies(lesson, [*lesson.lexicons], objective.width), curves)
        weights = np.zeros((sum(design.sizes), objective.width), np.float32)
        return cls(design, weights, _UNJUDGED_PENALTY, max(row, 1e-9))

    def moved(self, design: TextDesign) -> Self:
        return replace(self, design=design, weights=self.design.moved(self.weights, design))

    def relearned(self, lesson: Lesson, patience: Patience) -> Self:
        """Go on to these rows, with the buckets that they have."""
        found = _vocabularies(lesson, [*self.design.vocabularies], self.weights.shape[1])
        return self.moved(replace(self.design, vocabularies=found)).solved(lesson, patience)

    def solved(self, lesson: Lesson, patience: Patience) -> Self:
        """Descend from these weights. However much the words are penalised, the curves are not."""
        penalties = np.full((len(self.weights), 1), self.penalty * self.row, np.float32)
        penalties[-self.design.sizes[-1] :] = min(self.penalty, 1) * self.row
        found = penalised(lesson, self.design, self.weights, 0, penalties, patience)
        return replace(self, weights=found)

    def scores(self, rows: HeldLesson) -> HostArray:
        return rows.scores(self.design, self.weights)


def penalised(
    lesson: Lesson,
    design: TextDesign,
    start: HostArray,
    centre: HostArray | float,
    penalties: HostArray,
    patience: Patience,
) -> HostArray:
    """Minimise the lesson's loss, plus half of each weight's penalty times (weight - centre)²."""

    def sloped(weights: HostArray) -> tuple[float, HostArray]:
        (loss, gradient), gaps = lesson.sloped(design, weights), weights - centre
        pull = penalties * gaps
        return loss + float((pull * gaps).sum(dtype=float)) / 2, gradient + pull

    return descent.minimised(sloped, start, lesson.curved(design, start)[0] + penalties, patience)


def most_buckets(width: int, columns: int) -> int:
    """Bound a column's vocabulary, in a term of so many scores and columns."""
    return _MOST_WEIGHTS // (width * columns)


def _vocabularies(lesson: Lesson, positions: Sequence[int], width: int) -> dict[int, Vocabulary]:
    """Find the vocabulary of each of these columns that has any."""
    counts = zip(positions, lesson.counts(positions) if positions else (), strict=True)
    found = {p: each.vocabulary(most_buckets(width, len(positions))) for p, each in counts}
    return {position: vocabulary for position, vocabulary in found.items() if len(vocabulary)}


def chosen(
    blank: TextSolution, lesson: HeldLesson, judges: HeldLesson, patience: Patience
) -> tuple[TextSolution, TextSolution, dict[int, float]]:
    """Solve with the words and without them, and give the fall in the loss for each text column.

    A column whose words add nothing is left out, and has no fall.
    """
    worded = _best_penalised(blank, lesson, judges, patience)
    gains = {
        p: _gain(judges, _averaged(worded, p, judges), worded) for p in blank.design.vocabularies
    }
    if (kept := [p for p, gain in gains.items() if gain]) and len(kept) < len(gains):
        worded = worded.moved(worded.design.keeping(kept)).solved(lesson, patience)
    plain = worded.moved(worded.design.keeping([])).solved(lesson, patience)
    helps = _gain(judges, plain.scores(judges), worded)
    return worded, plain, {position: gains[position] for position in kept if helps}


def _best_penalised(
    solution: TextSolution, lesson: HeldLesson, judges: HeldLesson, patience: Patience
) -> TextSolution:
    """Lower the penalty until the held-back loss rises, and go back to the foot of its parabola."""
    tried, losses = [], list[float]()
    for step in range(_MOST_TRIED):
        solution = replace(solution, penalty=_FIRST_PENALTY / _STRIDE**step)
        tried.append(solution := solution.solved(lesson, patience))
        losses.append(float(judges.losses(solution.scores(judges)).sum()))
        if (step and losses[-1] > (1 - _LEAST_GAIN) * losses[-2]) or patience.is_over:
            break
    if len(losses) < 3 or losses[-1] < losses[-2]:
        return tried[int(np.argmin(losses))]
    before, least, after = losses[-3:]
    foot = (before - after) / (2 * (before - 2 * least + after))
    return replace(tried[-2], penalty=tried[-2].penalty / _STRIDE**foot).solved(lesson, patience)


def _averaged(solution: TextSolution, position: int, judges: HeldLesson) -> HostArray:
    """Score the rows as if all had the average text in one column."""
    design = solution.design
    own = np.repeat([p == position for p in (*design.vocabularies, None)], design.sizes)
    part = judges.matrix(design) @ (solution.weights * own[:, None])
    return np.asarray(solution.scores(judges) - part + part.mean(axis=0))


def _gain(judges: HeldLesson, scores: HostArray, solution: TextSolution) -> float:
    """Give the share by which a solution's loss is below that of some scores, if that is clear."""
    before = judges.losses(scores)
    falls = before - judges.losses(solution.scores(judges))
    least = max(_LEAST_GAIN * before.mean(), _ERRORS * falls.std() / math.sqrt(len(falls)))
    return float(falls.mean() / before.mean()) if falls.mean() > least else 0.0
