"""An allowance holds what a fit may still spend: work, which repeats, and time by the clock."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Self

from pipeline.data.blocks import Blocks
from pipeline.settings import Fit, is_given
from pipeline.terms.learner import Piece
from pipeline.terms.term import SECOND

# Seconds of one core: for any table, more for 16,384 rows of ten inputs and one output, and the
# least in all. With less than that, a small table could not afford the search for a dense layer.
_EFFORTS = {"quick": (0.015, 0.06, 0), "normal": (0.22, 0.33, 0.45), "best": (2.0, 7.0, 0)}
_USUAL_ROWS, _USUAL_INPUTS = 2**14, 10
# A piece is worth doing if the whole allowance, at its rate, would lower the loss by this share.
_LEAST_FALL = 0.005
# Of the time: what is kept for the errors of the estimates, and the most that one piece may take.
_MARGIN, _LONGEST = 0.04, 0.8
# Testing and storing a model take about so many times as long as the survey.
_CLOSING = 2


def work_of(step: Fit, raw: Blocks) -> float:
    """Count the operations that a step's effort allows. It grows a little slower than the table."""
    return math.inf if step.time_budget and not is_given(step.effort) else _work(step.effort, raw)


def _work(effort: str, raw: Blocks) -> float:
    fixed, usual, least = _EFFORTS[effort]
    inputs = min(max(len(set(raw.features.column.tolist())) / _USUAL_INPUTS, 1), 100)
    outputs = 1 if raw.problem.class_count == 2 else raw.problem.outputs
    size = (raw.split.train_rows / _USUAL_ROWS) ** 0.8 * inputs**0.3 * outputs**0.3
    return float(SECOND * max(fixed + usual * size, least))


@dataclass
class Allowance:
    """This keeps the account of each learner's pieces, by the learner's name."""

    work: float
    deadline: float  # for the pieces and all that they leave for later
    lanes: int
    refit: bool  # whether the model will go on to learn the test rows
    patience: float = math.inf  # the most work that one may weigh against the least fall
    spent: float = 0.0
    done: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    owed: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    @classmethod
    def of(
        cls,
        step: Fit,
        raw: Blocks,
        share: float,
        deadline: float,
        survey_seconds: float,
        lanes: int,
    ) -> Self:
        closing = _CLOSING * survey_seconds + _MARGIN * (step.time_budget or 0)
        return cls(
            share * work_of(step, raw),
            deadline - closing,
            lanes,
            raw.split.refit,
            3 * _work("best", raw),
        )

    def left(self, name: str) -> float:
        """Count the operations that a learner may still spend, now and later."""
        owed = sum(work / self._speed(each) for each, work in self.owed.items())
        seconds = (self.deadline - time.perf_counter() - owed) / (1 + self.refit)
        return min(self.work - self.spent, _LONGEST * seconds * self._speed(name))

    def allows(self, name: str, piece: Piece) -> bool:
        """Say whether a piece fits into what is left, and is worth it."""
        left = self.left(name)
        whole = min(self.work, self.spent + left, self.patience)
        return piece.needed or (
            piece.work + piece.later <= left and piece.rate * whole > _LEAST_FALL
        )

    def spend(self, name: str, piece: Piece) -> None:
        started = time.perf_counter()
        piece.do()
        # Recent pieces tell the speed best: the first have loaded code, and filled caches.
        self.seconds[name] = 0.8 * self.seconds[name] + time.perf_counter() - started
        self.done[name] = 0.8 * self.done[name] + piece.work
        self.owed[name] += piece.later + self.refit * piece.again
        self.spent += (piece.work + piece.later) * piece.counts

    def _speed(self, name: str) -> float:
        """Measure a learner's operations in a second, or guess them before its first piece."""
        return self.done[name] / self.seconds[name] if self.done[name] else SECOND * self.lanes / 2
