"""Learners with River's interface, which predict and learn as a replay does."""

import copy
import pickle
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pipeline.data import words
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.replaying import live, live_store
from pipeline.replaying.live import LiveReplay
from pipeline.settings import Replay
from pipeline.system import storage
from pipeline.system.redaction import warn

_Path = str | PathLike[str]
_OF_RUNS = {"start_from", "partition_rows", "predictions", "overlap"}
_SETTINGS = [each.name for each in fields(Replay) if each.name not in _OF_RUNS]


class _OnlineLearner:
    """The regressor and the classifier differ only in the answers that they give."""

    _classifies: ClassVar[bool]
    _supervised = True  # River asks
    _like: tuple[Table, bool] | None = None  # as `_schema` gives it

    def __init__(
        self,
        *,
        like: Any = None,
        target: str | None = None,
        time: str | None = None,
        **settings: Any,
    ) -> None:
        """Start a learner with these settings of `Replay`.

        Its columns are those of the table `like`, or else of the first rows that it learns. The
        one named `target` is never an input. Given `time`, `delay` may be a duration.
        """
        if unknown := [name for name in settings if name not in _SETTINGS]:
            raise InputError(
                f"An online learner has no setting {unknown[0]!r}. To go on from a store, use "
                f"from_store. The settings are {', '.join(_SETTINGS)}."
            )
        self._step, self._target, self._time = Replay(**settings), target, time
        if not self._step.is_ours or self._step.needs_range:
            raise InputError(
                "A fresh online learner is auto or poster, and knows no range of its inputs. "
                "Leave out learner and scaling, or replay some rows and use from_store."
            )
        if self._step.duration is not None and time is None:
            raise InputError(f"delay={self._step.delay} is a duration. Set time to the dates' key.")
        self._like = None if like is None else _schema(like)
        self._live = self._like and self._started(*self._like, target)

    @classmethod
    def from_store(cls, store: _Path, step: str = "replay") -> Self:
        """Go on from a stored replay, with its settings. `step` chooses among several."""
        learner, found = cls(), live_store.opened(storage.place(store), step)
        if (found.classes is not None) != cls._classifies:
            other = OnlineRegressor if cls._classifies else OnlineClassifier
            raise InputError(f"{store} holds a learner of the other task. Use {other.__name__}.")
        learner._live, learner._step = found, found.run.setup.step
        names, time = [column.name for column in found.reader.columns], found.reader.time
        learner._target = names[found.reader.target]
        learner._time = None if time is None else names[time]
        return learner

    def clone(
        self, new_params: Mapping[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Give a learner with these settings that has learned nothing, as River's tools expect.

        `new_params` overrides settings. With `include_attributes`, it is a whole copy.
        """
        if include_attributes:
            if new_params:
                raise InputError("A copy keeps its settings. Leave out include_attributes.")
            return copy.deepcopy(self)
        fresh = type(self)(**self._get_params() | dict(new_params or {}))
        if self._like and "like" not in (new_params or {}):
            fresh._like, fresh._live = self._like, fresh._started(*self._like, fresh._target)
        return fresh

    def _get_params(self) -> dict[str, Any]:
        settings = {name: getattr(self._step, name) for name in _SETTINGS}
        return {"target": self._target, "time": self._time, **settings}

    @property
    def _raw_memory_usage(self) -> int:
        """Give River the bytes of the learner's state."""
        return len(pickle.dumps(self))

    @property
    def metrics(self) -> dict[str, float]:
        """A replay's figures for the rows so far, each predicted before it was learned."""
        return self._live.run.figures() if self._live else {}

    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        """Learn the stream's next row. If `y` is None, only its inputs count."""
        self._learn(_row(x), [y], self._target)

    def learn_many(self, X: Any, y: Any) -> None:
        """Learn a table's rows in order, as `learn_one` would."""
        if np.ndim(y) != 1:
            raise InputError("y is not one label for each row. Give a Series or a list.")
        name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else None
        self._learn(_table(X), list(y), self._target or name)

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """Predict a row as if it came next, or give None before any label. Nothing changes."""
        return self._predictions(self._answers(_row(x), 1))[0]

    def predict_many(self, X: Any) -> pd.Series:
        """Predict each of a table's rows as if it came next."""
        return pd.Series(self._predictions(self._answers(_table(X), len(X))), _index(X))

    def save(self, store: _Path, *, overwrite: bool = False) -> None:
        """Write a result store, for `from_store`, `start_from`, `predict` and other commands."""
        if not (self._live and self._live.run.tally.rows):
            raise InputError("The learner has seen no row. Learn some before saving.")
        self._live.check_sound()
        live_store.save(self._live, storage.place(store), overwrite)

    def _started(self, schema: Table, is_row: bool, target: str | None) -> LiveReplay:
        started = LiveReplay.fresh(self._step, self._classifies, schema, target, self._time)
        started.takes_new_columns = is_row and self._step.inputs is None
        return started

    def _learn(self, given: Any, labels: list[Any], target: str | None) -> None:
        learner = self._live or self._started(*_schema(given), target)
        learner.learn(given, labels)
        self._live = learner

    def _answers(self, given: Any, rows: int) -> HostArray:
        """Give values or probabilities (rows, outputs), and NaN where there is none."""
        if not self._live:
            return np.full((rows, 0 if self._classifies else 1), np.nan)
        answers, new = self._live.answers(given)
        if new and not isinstance(given, dict):  # row by row, each category is new once
            note = f"New to the learner, and predicted as the average category: {words.listed(new)}"
            warn(note, stacklevel=3)
        return answers

    def _predictions(self, answers: HostArray) -> list[Any]:
        raise NotImplementedError


class OnlineRegressor(_OnlineLearner):
    """This is a replay's learner for values, with River's methods for one row and for many."""

    __module__ = "pipeline"
    _classifies = False

    def _predictions(self, answers: HostArray) -> list[Any]:
        return [None if np.isnan(value) else value for value in answers[:, 0].tolist()]


class OnlineClassifier(_OnlineLearner):
    """This is a replay's learner for classes, with River's methods for one row and for many."""

    __module__ = "pipeline"
    _classifies = _multiclass = True

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Give each known class's probability, or nothing before any label."""
        (shares,) = self._answers(_row(x), 1)
        known = np.isfinite(shares).any()
        return dict(zip(self._classes, shares.tolist(), strict=True)) if known else {}

    def predict_proba_many(self, X: Any) -> pd.DataFrame:
        """Give each row's probabilities, with a column for each class in sorted order."""
        shares = pd.DataFrame(self._answers(_table(X), len(X)), _index(X), self._classes)
        return shares.sort_index(axis=1)

    @property
    def _classes(self) -> list[Any]:
        return (self._live and self._live.classes) or []

    def _predictions(self, answers: HostArray) -> list[Any]:
        return [self._classes[row.argmax()] if np.isfinite(row).any() else None for row in answers]


def _schema(given: Any) -> tuple[Table, bool]:
    """Give a table's columns and its length without its values, and whether it is a single row."""
    table = live.schema_of(given)
    return replace(table, held=np.empty((table.rows, 0))), isinstance(given, dict)


def _row(x: Any) -> dict[Any, Any]:
    if not isinstance(x, Mapping | pd.Series):
        raise InputError(f"A row cannot be a {type(x).__name__}. Give a dictionary of its values.")
    return dict(x)


def _table(X: Any) -> Any:
    if isinstance(X, Mapping):
        raise InputError("A dictionary is one row. For many, give a DataFrame or a matrix.")
    return X


def _index(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


with suppress(ImportError):  # River's metrics take only its own kinds of model
    from river import base

    base.Classifier.register(OnlineClassifier)
    base.Regressor.register(OnlineRegressor)
