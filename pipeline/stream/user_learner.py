"""Replay a user's own learner, which has River's `predict_one` and `learn_one`."""

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pipeline.errors import JobError
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream.stream_learner import Due, RowAnswers

_Row = dict[str, float]


@dataclass
class UserLearnerState:
    """This holds a user's model, and the rows whose labels have yet to arrive."""

    rows: int = 0
    model: Any = None
    waiting: deque[tuple[_Row, float]] = field(default_factory=deque)

    def copy(self) -> Self:
        return deepcopy(self)


@dataclass(frozen=True)
class UserLearner:
    """This adapter gives a user's River-style learner the interface of `StreamLearner`."""

    step: Replay
    features: Sequence[str]
    classes: Sequence[Any] | None

    def advance(self, state: UserLearnerState, x: HostArray, y: HostArray, due: Due) -> RowAnswers:
        """Predict and then learn each row of x (rows, features), with labels y (rows,)."""
        arriving = np.zeros(len(x), int) if due is None else np.diff(due, prepend=0)
        positions = {label: position for position, label in enumerate(self.classes or ())}
        predictions = np.full(len(x), np.nan)
        shares = np.full((len(x), len(positions)), np.nan)
        try:
            if state.model is None:
                state.model = self._model()
            for i, label in enumerate(y.tolist()):
                for _ in range(arriving[i]):
                    self._teach(state.model, *state.waiting.popleft())
                given = zip(self.features, x[i].tolist(), strict=True)
                row = {name: value for name, value in given if not math.isnan(value)}
                if (guess := state.model.predict_one(dict(row))) is not None:
                    predictions[i] = _checked(guess, positions)
                    if positions and hasattr(state.model, "predict_proba_one"):
                        with suppress(NotImplementedError):
                            odds = state.model.predict_proba_one(dict(row))
                            shares[i] = [odds.get(name, 0) for name in positions]
                state.waiting.append((row, label))
                if due is None and len(state.waiting) > self.step.lag:
                    self._teach(state.model, *state.waiting.popleft())
                state.rows += 1
        except Exception as error:
            raise JobError(
                f"The learner {self.step.learner_name} failed at row {state.rows + 1:,}: "
                f"{type(error).__name__}: {error}. Correct it, or check that it suits the task."
            ) from None
        return RowAnswers(predictions, shares if positions else None)

    def _model(self) -> Any:
        """Copy the user's model, or the one that their function makes, as each task will."""
        given: Any = self.step.learner
        return deepcopy(given if hasattr(given, "learn_one") else given(self.step.seed))

    def _teach(self, model: Any, row: _Row, label: float) -> None:
        if not np.isnan(label):
            model.learn_one(row, self.classes[int(label)] if self.classes else label)


def _checked(guess: Any, positions: dict[Any, int]) -> float:
    if positions and guess not in positions:
        raise ValueError(f"it predicted {guess!r}, which is not a class")
    if not positions and not abs(guess) < 1e150:
        raise ValueError(f"it diverged, and predicted {guess}")
    return float(positions[guess] if positions else guess)
