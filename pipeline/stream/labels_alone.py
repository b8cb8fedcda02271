"""Measure how well a stream can be predicted from its earlier labels, without any input."""

from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.stream.row_loops import TINY, goal, inlined, loop

LONGEST_PERIOD = 512
_PERIOD_FADING, _PERIOD_REVIEW = 0.999, 16
_FADINGS = (0.9, 0.99, 0.999)
_TURN_FADING = 0.98
# The rules are those faded votes or means; the next in turn; and the label of a period ago.
_IN_TURN, _PERIODIC = len(_FADINGS), len(_FADINGS) + 1
_RULES = _PERIODIC + 1
_ROWS_TO_COMBINE = 200  # on fewer, least squares would flatter the rules


@dataclass
class LabelRules:
    """Several rules each guess a label from those that have arrived. All are set against no-change.

    For classes, `saved` counts the errors that each rule avoided. For values, it and `gram` are the
    normal equations for combining the rules' departures from the newest label.
    """

    history: HostArray  # a label for each of the last rows, in which a gap repeats the one before
    mismatches: HostArray  # for each period, longest first, the faded loss of repeating it
    period: int
    arrivals: int
    votes: HostArray  # fadings × outputs
    successors: HostArray  # for each class, faded counts of the class that came next
    saved: HostArray
    gram: HostArray
    rows: int

    @classmethod
    def start(cls, outputs: int) -> "LabelRules":
        return cls(
            history=np.full(LONGEST_PERIOD, np.nan),
            mismatches=np.zeros(LONGEST_PERIOD),
            period=1,
            arrivals=0,
            votes=np.zeros((len(_FADINGS), outputs)),
            successors=np.zeros((outputs, outputs)),
            saved=np.zeros(_RULES),
            gram=np.zeros((_RULES, _RULES)),
            rows=0,
        )

    def include(self, labels: HostArray, due: HostArray, scored: HostArray) -> None:
        """Take in rows, whose labels are the last of `labels`, and of which some are `scored`.

        The first due[i] labels have arrived before row i, and due[-1] after the last.
        """
        history = np.concatenate([self.history, labels[: due[-1]]])
        state = self.mismatches, self.votes, self.successors, self.saved, self.gram
        self.period, self.arrivals, self.rows = _follow(
            labels, due, scored, history, *state, self.period, self.arrivals, self.rows
        )
        self.history = history[-LONGEST_PERIOD:].copy()

    def renumber(self, positions: HostArray) -> None:
        """Turn class k into class positions[k], for a permutation of all the classes."""
        back, known = positions.argsort(), ~np.isnan(self.history)
        self.votes, self.successors = (
            self.votes[:, back].copy(),
            self.successors[back][:, back].copy(),
        )
        self.history[known] = positions[self.history[known].astype(int)]

    def saving(self) -> float:
        """Give the most loss that the rules, in hindsight, would have saved over no-change."""
        if len(self.successors) > 1:
            return max(float(self.saved.max()), 0)
        if self.rows < _ROWS_TO_COMBINE or not np.isfinite(self.gram).all():
            return max(float((2 * self.saved - self.gram.diagonal()).max()), 0)
        return float(self.saved @ np.linalg.lstsq(self.gram, self.saved, rcond=1e-10)[0])


@loop
def _follow(
    labels: HostArray,
    due: HostArray,
    scored: HostArray,
    history: HostArray,
    mismatches: HostArray,
    votes: HostArray,
    successors: HostArray,
    saved: HostArray,
    gram: HostArray,
    period: int,
    arrivals: int,
    rows: int,
) -> tuple[int, int, int]:
    guesses, arrived = np.zeros(_RULES), 0
    for i in range(len(due)):
        for place in range(arrived, due[i]):
            recent = history[place : place + LONGEST_PERIOD + 1]
            if np.isnan(recent[-1]):
                recent[-1] = recent[-2]
                continue
            arrivals += 1
            _learn(recent, arrivals, mismatches, votes, successors)
            if arrivals % _PERIOD_REVIEW == 0:
                period = _best_period(mismatches)
        arrived = due[i]
        if i == len(scored) or not scored[i] or not arrivals:
            continue
        row, recent = len(labels) - len(scored) + i, history[arrived : arrived + LONGEST_PERIOD]
        y, last, rows = labels[row], recent[-1], rows + 1
        guesses[_PERIODIC] = recent[(row - arrived) % period - period]
        if len(successors) > 1:
            for rule in range(_IN_TURN):
                guesses[rule] = _commonest(votes[rule], int(last))
            guesses[_IN_TURN] = _commonest(successors[int(last)], int(last))
            for rule in range(_RULES):
                saved[rule] += 1.0 * (guesses[rule] == y) - (last == y)
            continue
        for rule in range(_IN_TURN):
            guesses[rule] = votes[rule, 0]
        guesses[_IN_TURN] = recent[-2]
        for rule in range(_RULES):
            saved[rule] += (guesses[rule] - last) * (y - last)
            for other in range(_RULES):
                gram[rule, other] += (guesses[rule] - last) * (guesses[other] - last)
    return period, arrivals, rows


@inlined
def _learn(
    recent: HostArray, arrivals: int, mismatches: HostArray, votes: HostArray, successors: HostArray
) -> None:
    """Learn the last of the `recent` labels. The stream's first stands in for all before it."""
    label, classify = recent[-1], len(successors) > 1
    if arrivals == 1:
        recent[:] = label
    most = 1.0 if classify else np.inf  # classes are whole numbers, and any two are as far apart
    for j in range(LONGEST_PERIOD):
        gap = recent[j] - label
        mismatches[j] = _PERIOD_FADING * mismatches[j] + min(gap * gap, most) + TINY**10
    for k in range(len(successors)):
        wanted = goal(label, k, classify)
        for rule in range(len(_FADINGS)):
            votes[rule, k] = _moved(votes[rule, k], wanted, max(1 - _FADINGS[rule], 1 / arrivals))
        if classify:
            turn = successors[int(recent[-2])]
            turn[k] = _moved(turn[k], wanted, 1 - _TURN_FADING)


@inlined
def _moved(value: float, towards: float, rate: float) -> float:
    value += rate * (towards - value)
    return value if abs(value) > TINY**10 else 0.0


@inlined
def _best_period(mismatches: HostArray) -> int:
    best = LONGEST_PERIOD - 1
    for j in range(best, -1, -1):
        best = j if mismatches[j] < mismatches[best] else best
    return LONGEST_PERIOD - best


@inlined
def _commonest(votes: HostArray, on_a_tie: int) -> int:
    best = on_a_tie
    for k in range(len(votes)):
        best = k if votes[k] > votes[best] else best
    return best
