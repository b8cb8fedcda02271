"""Score a replay's predictions as they come, beside those of baselines that see no input."""

import math
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream.drift_detector import DriftDetector, watch
from pipeline.stream.labels_alone import LabelRules
from pipeline.stream.row_loops import inlined, loop
from pipeline.stream.stream_learner import RowAnswers

_MOST_POINTS = 1024
LEAST_PROBABILITY = 1e-15
_SPANS = ("cumulative", "window", "faded")
# A row's entries: 1 if it is scored; the learner's loss; the no-change baseline's; that of the
# majority class or running mean. For regression those are absolute, and their squares follow.
_COLUMNS = 7
OWN_COLUMNS = slice(1, 5, 3)  # the learner's loss, and its square
# On so many rows, the inputs should remove this share of the loss that the labels alone leave.
_TELLING_ROWS, _CLEAR_GAIN = 1000, 0.02


@dataclass
class ScoreTally:
    """A tally holds the running sums from which a replay's metrics and curves follow.

    A row is scored if it has a label and a prediction, and some other label has arrived.
    """

    rows: int
    warm_up: int
    waiting: HostArray  # labels that have yet to arrive
    # The last label that arrived; the majority class, or the mean; how many arrived.
    baselines: HostArray
    arrived: HostArray  # of each class
    confusion: HostArray  # true × predicted
    # The sum of log losses. Or the mean of the scored targets, and their sum of squares.
    extra: HostArray
    sums: HostArray  # _SPANS × _COLUMNS
    window: HostArray  # a ring of the last scored rows
    # `sums` after every `stride` rows. When it is full, every other point goes.
    points: HostArray
    stride: int
    drifts: DriftDetector
    rules: LabelRules

    @classmethod
    def empty(cls, step: Replay, classes: int | None, warm_up: int) -> "ScoreTally":
        return cls(
            rows=0,
            warm_up=warm_up,
            waiting=np.full(step.lag, np.nan),
            baselines=np.array([np.nan, 0, 0]),
            arrived=np.zeros(classes or 1, np.int64),
            confusion=np.zeros((classes or 1, classes or 1), np.int64),
            extra=np.zeros(2),
            sums=np.zeros((len(_SPANS), _COLUMNS)),
            window=np.zeros((step.window, _COLUMNS)),
            points=np.zeros((_MOST_POINTS, len(_SPANS), _COLUMNS)),
            stride=1,
            drifts=DriftDetector(),
            rules=LabelRules.start(classes or 1),
        )

    @property
    def classify(self) -> bool:
        return len(self.arrived) > 1

    @property
    def scored(self) -> int:
        return int(self.sums[0, 0])

    def including(
        self, y: HostArray, answers: RowAnswers, fading: float, due: HostArray | None = None
    ) -> "ScoreTally":
        """Return the tally after a further batch, with labels y (rows,) and these answers.

        Under a delay in time, `due` (rows,) counts the labels that have arrived before each row.
        """
        tally, losses = self.with_losses(y, answers, fading, due)
        scored = np.flatnonzero(~np.isnan(losses))
        watch([tally.drifts], self.rows + scored, losses[None, scored], classify=self.classify)
        return tally

    def with_losses(
        self, y: HostArray, answers: RowAnswers, fading: float, due: HostArray | None = None
    ) -> tuple["ScoreTally", HostArray]:
        """Do as `including` does, but for drifts. Also give each row's loss, or NaN if unscored."""
        due = np.arange(len(y) + 1) if due is None else np.append(due, due[-1])
        tally, labels, losses = deepcopy(self), np.concatenate([self.waiting, y]), y * np.nan
        shares = np.zeros((len(y), 1)) if answers.probabilities is None else answers.probabilities
        rows = labels, due, labels[len(self.waiting) :], answers.predictions, shares
        place = self.rows, self.warm_up, self.stride
        counts = tally.baselines, tally.arrived, tally.confusion, tally.extra
        spans = tally.sums, tally.window, tally.points
        tally.stride = _tally(*rows, *place, fading, *counts, *spans, losses)
        tally.rules.include(labels, due, ~np.isnan(losses))
        tally.rows, tally.waiting = self.rows + len(y), labels[due[-1] :].copy()
        return tally, losses

    def renumber(self, positions: HostArray) -> None:
        """Turn class k into class positions[k], for a permutation of all the classes."""
        back = positions.argsort()
        self.rules.renumber(positions)
        self.arrived, self.confusion = self.arrived[back], self.confusion[back][:, back].copy()
        for labels in (self.waiting, self.baselines[:2]):
            known = ~np.isnan(labels)
            labels[known] = positions[labels[known].astype(int)]

    def metrics(self) -> dict[str, float]:
        """Compute the figures. An undefined one, like kappa against a flawless baseline, is NaN."""
        figures = {name: float(value) for name, value in self._named(self.sums[0], "").items()}
        scored = self.scored or math.nan
        alone = self._labels_alone_loss() / scored
        if not self.classify:
            r2 = _skill(self.sums[0, 4], self.extra[1])
            return figures | {"labels_alone_rmse": math.sqrt(alone), "r2": r2}
        _, loss, no_change, majority = self.sums[0, :4] / scored
        true, predicted = self.confusion.sum(axis=1), self.confusion.sum(axis=0)
        recalls = self.confusion.diagonal()[true > 0] / true[true > 0]
        return figures | {
            "labels_alone_accuracy": 1 - alone,
            "balanced_accuracy": recalls.sum() / (len(recalls) or math.nan),
            "kappa": _skill(loss, 1 - (true / scored) @ (predicted / scored)),
            "kappa_temporal": _skill(loss, no_change),
            "kappa_m": _skill(loss, majority),
            "log_loss": self.extra[0] / scored,
        }

    def gains_nothing_from_inputs(self) -> bool:
        """Say whether the learner's loss is no clear step below that of the labels alone."""
        own, alone = self.sums[0, 4], self._labels_alone_loss()
        return bool(self.scored >= _TELLING_ROWS and own >= (1 - _CLEAR_GAIN) * alone)

    def since(self, earlier: "ScoreTally") -> dict[str, float]:
        """Compute the `new_` figures, which cover only the rows after an earlier tally."""
        still_count = earlier.warm_up == self.warm_up  # unless a wild label voided them
        named = self._named(self.sums[0] - earlier.sums[0] * still_count, "new_")
        return {"new_rows": self.rows - earlier.rows} | {k: float(v) for k, v in named.items()}

    def curves(self) -> tuple[HostArray, dict[str, HostArray]]:
        """Give the rows seen at each point, of which the last is the end, and the figures there."""
        rows = self._rows_seen()
        points = np.concatenate([self.points[: len(rows) - 1], self.sums[None]])
        curves: dict[str, HostArray] = {}
        for index, span in enumerate(_SPANS):
            curves |= self._named(points[:, index].T, f"{span}_")
        return rows, curves

    def dated_rows(self) -> HostArray:
        """List the rows whose times the curves and the drifts may need, in rising order."""
        return np.union1d(self._rows_seen() - 1, self.drifts.possible_starts().astype(np.int64))

    def _rows_seen(self) -> HostArray:
        return np.append(np.arange(self.stride, self.rows, self.stride), self.rows)

    def _labels_alone_loss(self) -> float:
        """Give the errors, or the squared error, of the best predictor that sees no input."""
        no_change, majority_or_mean = self.sums[0, 5:]
        return float(max(min(no_change - self.rules.saving(), majority_or_mean), 0))

    def _named(self, sums: HostArray, span: str) -> dict[str, HostArray]:
        means = np.maximum(sums, 0) / np.where(sums[0] > 0, sums[0], np.nan)
        if self.classify:
            rivals = ("", "no_change_", "majority_")
            return {f"{r}{span}accuracy": 1 - means[i] for i, r in enumerate(rivals, 1)}
        named: dict[str, HostArray] = {}
        for i, rival in enumerate(("", "no_change_", "mean_"), 1):
            named |= {f"{rival}{span}mae": means[i], f"{rival}{span}rmse": np.sqrt(means[i + 3])}
        return named


def _skill(loss: float, baseline: float) -> float:
    return 1 - loss / baseline if baseline > 0 else math.nan


@loop
def _tally(
    labels: HostArray,
    due: HostArray,
    y: HostArray,
    predictions: HostArray,
    shares: HostArray,
    first: int,
    warm_up: int,
    stride: int,
    fading: float,
    baselines: HostArray,
    arrived: HostArray,
    confusion: HostArray,
    extra: HostArray,
    sums: HostArray,
    window: HostArray,
    points: HostArray,
    losses: HostArray,
) -> int:
    classify, entries = len(arrived) > 1, np.ones(_COLUMNS)
    _arrive(labels[: due[0]], baselines, arrived)
    for i in range(len(y)):
        if first + i >= warm_up and not np.isnan(y[i] + predictions[i] + baselines[0]):
            for rival, guess in enumerate((predictions[i], baselines[0], baselines[1])):
                loss = 1.0 * (guess != y[i]) if classify else abs(guess - y[i])
                entries[1 + rival], entries[4 + rival] = loss, loss * loss
            losses[i] = entries[1]
            _add(entries, fading, sums, window)
            if classify:
                confusion[int(y[i]), int(predictions[i])] += 1
                share = shares[i, int(y[i])]
                extra[0] -= np.log(LEAST_PROBABILITY if share < LEAST_PROBABILITY else share)
            else:
                gap = y[i] - extra[0]
                extra[0] += gap / sums[0, 0]
                extra[1] += gap * (y[i] - extra[0])
        _arrive(labels[due[i] : due[i + 1]], baselines, arrived)
        if (first + i + 1) & (stride - 1) == 0:
            stride = _record(sums, points, (first + i + 1) // stride - 1, stride)
    return stride


@inlined
def _arrive(labels: HostArray, baselines: HostArray, arrived: HostArray) -> None:
    for label in labels:
        if np.isnan(label):
            continue
        baselines[0] = label
        baselines[2] += 1
        if len(arrived) == 1:
            baselines[1] += (label - baselines[1]) / baselines[2]
        else:
            arrived[int(label)] += 1
            if arrived[int(label)] > arrived[int(baselines[1])]:
                baselines[1] = label


@inlined
def _add(entries: HostArray, fading: float, sums: HostArray, window: HostArray) -> None:
    place = int(sums[0, 0]) % len(window)
    for j in range(_COLUMNS):
        sums[0, j] += entries[j]
        sums[1, j] += entries[j] - window[place, j]
        sums[2, j] = entries[j] + (fading * sums[2, j] if sums[2, j] > 1e-300 else 0.0)
        # Subtracting a wild error would leave its rounding behind, so then the sum starts afresh.
        wild, window[place, j] = window[place, j] > 1e3 * abs(sums[1, j]) + 1e-300, entries[j]
        if wild:
            sums[1, j] = 0
            for row in range(len(window)):
                sums[1, j] += window[row, j]


@inlined
def _record(sums: HostArray, points: HostArray, place: int, stride: int) -> int:
    flat, newest = points.reshape(len(points), -1), sums.reshape(-1)
    for j in range(len(newest)):
        flat[place, j] = newest[j]
    if place + 1 < len(points):
        return stride
    for point in range(len(points) // 2):
        for j in range(len(newest)):
            flat[point, j] = flat[2 * point + 1, j]
    return 2 * stride
