"""scikit-learn estimators over the workflows' solvers. docs/reference/python.md explains them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import compute
from dask.delayed import delayed
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from pipeline.api import inputs, old_estimators, target_columns
from pipeline.api.collections import Partitions
from pipeline.api.estimator_task import Encode, EstimatorTask
from pipeline.api.interface import StoredModel
from pipeline.api.learning import EstimatorState, FirstBatches, FittedState, GriddedState
from pipeline.data import unseen, words
from pipeline.data.column import MAX_CLASSES
from pipeline.data.parsing import frames
from pipeline.data.parsing.formats.arrow_types import ordinary
from pipeline.data.table import Table
from pipeline.errors import InputError
from pipeline.model.explainer import Explainer
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.reporting import summary
from pipeline.settings import Fit
from pipeline.settings.kinds import SOLVERS
from pipeline.store import schema
from pipeline.store.progress import save_store
from pipeline.system import storage
from pipeline.system.redaction import warn


class _Elm(inputs.TableEstimator):
    """The regressor and the classifier differ only in how they take their targets."""

    _state: EstimatorState

    def explain(self, X: Any) -> Any:
        """Give a base and each column's contribution, which sum to a row's output before the link.

        The result is a data frame, and a lazy one for a Dask collection.
        """
        values = self._apply(X, _contributions)
        predictor = self._state.predictor
        outputs = getattr(self, "classes_", np.arange(len(predictor.outputs)))
        explainer = Explainer(replace(predictor, outputs=outputs))
        if isinstance(values, np.ndarray):
            return explainer.frame(values, X)
        return values.to_dask_dataframe(list(explainer.types)).astype(explainer.types)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> StoredModel:
        """Write the store that the command would, and give its model.

        With `overwrite` it replaces an earlier store, but never anything else.
        """
        check_is_fitted(self)
        model, description = self._state.solved()
        save_store(storage.place(path), description.store(model), overwrite)
        return StoredModel(path)

    @property
    def metrics_(self) -> dict[str, Any]:
        """The figures that the command gives for a fit, with its scores on the test rows."""
        check_is_fitted(self)
        return summary.figures(self._state.solved()[1].step)

    @property
    def feature_importances_(self) -> HostArray:
        """Each column's share of the rise in the loss on the test rows, when it is shuffled."""
        check_is_fitted(self)
        if "importance" not in (step := self._state.solved()[1].step):
            raise AttributeError(
                "feature_importances_ are measured on test rows, and this model had too few. "
                "Call fit on more rows, and leave out test_fraction."
            )
        names = [column.name for column in self._state.task.inputs(self._state.columns)]
        rises = step["importance"].to_series().reindex(names).fillna(0).clip(lower=0).to_numpy()
        return np.asarray(rises / (rises.sum() or 1))

    def _partial_fit(self, X: Any, y: Any, classes: Any, weights: Any) -> Self:
        if not self.__sklearn_is_fitted__():
            if not (step := self._step()).wanted_grids:
                if not SOLVERS[step.solver].keeps_gram:
                    raise InputError(
                        f"partial_fit cannot use the {step.solver} solver. Set solver='exact'."
                    )
                step = replace(step, solver="exact", grids=0, time_budget=None)
            return self._start(X, y, classes, weights, replace(step, test_fraction=0), wait=True)
        state = self._state
        for rows, targets, own in inputs.batches(inputs.partitioned(X), y, weights):
            rows, targets = self._checked(rows, targets, reset=False)
            table = state.task.read(rows, self._encoder()(targets), state.columns, own)
            were_fixed, state = bool(state.levels), state.after(table)
            if were_fixed and (new := unseen.names(state.levels, table)):
                _warn(f"New since the first batches, so not told apart: {words.listed(new)}")
            _warn(*state.doubts)
        self._state = state
        return self

    def _start(self, X: Any, y: Any, classes: Any, weights: Any, step: Fit, wait: bool) -> Self:
        self.__dict__.pop("_state", None)
        X = inputs.partitioned(X)
        lazy = isinstance(X, Partitions)
        first, targets, _ = next(inputs.batches(X, y, None))
        first, targets = self._checked(first, targets, reset=True)
        step = self._step_for(
            step, targets, _distinct(X, y) if lazy and classes is None else classes
        )
        names, labels = frames.header(first).names, getattr(self, "classes_", None)
        count = targets[0].size if labels is None and targets.ndim > 1 else 1
        forms = target_columns.forms(names, target_columns.names_in(y), count, labels)
        classes = target_columns.labels_of(labels)
        task = EstimatorTask.of(step, self._data(), names, forms, classes, weights)
        encode = self._encoder()
        table = task.read(first, encode(targets), () if lazy else None, None if lazy else weights)
        if lazy:
            with task.ingested(X, y, weights, encode, table.columns) as (whole, folder):
                self._state = FittedState.out_of_core(task, whole, folder)
        elif wait:
            self._state = FirstBatches.unless_enough(task, table)
        else:
            if weights is not None:
                _check_weighing(task, np.asarray(table.held))
            self._state = FittedState.here(task, table)
        _warn(*self._state.doubts)
        used = self._state.predictor.inputs if self._state.model else ()
        problem = task.problem(Table(tuple(self._state.columns)))
        idle = (problem.table.names[place] for place in problem.used_as("identifier", "ignored"))
        if left_out := [name for name in idle if name not in used]:
            _warn(f"Left out as lists, bytes or identifiers: {words.listed(left_out)}")
        return self

    def _checked(self, X: Any, y: Any, reset: bool) -> tuple[Any, HostArray]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X, y = inputs.checked(self, X, reset), _unwrapped(y)
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        check_consistent_length(X, y)
        return X, y

    def _apply(self, X: Any, answer: inputs.Answer) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return inputs.applied(self, self._state.predictor, answer, X)

    def _step_for(self, step: Fit, y: HostArray, classes: Any) -> Fit:
        """Take note of the targets' shape or classes, and give the settings for them."""
        raise NotImplementedError

    def _encoder(self) -> Encode:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__(), version=schema.VERSION)
        return state | ({"_state": self._state.as_plain()} if "_state" in state else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state := old_estimators.upgraded(state))
        if "_state" in state:
            self._state = EstimatorState.restored(state["_state"])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")


class ELMRegressor(RegressorMixin, _Elm):  # type: ignore[misc]
    """This estimator predicts one or several values, by the settings of `Fit` and `Data`."""

    __module__ = "pipeline"  # where pickles look for it

    def __init__(
        self,
        neurons: int | None = None,
        *,
        activation: str = "auto",
        weights: str = "auto",
        scaling: str = "auto",
        gamma: float | None = None,
        linear: bool = True,
        plasticity: str | float | None = None,
        solver: str = "auto",
        rank: int | str | None = None,
        penalty: float | None = None,
        precision: str = "auto",
        random_state: Any = 0,
        grids: int | str | None = None,
        refine: int | None = None,
        keep_wild: bool = False,
        loss: str = "auto",
        effort: str | None = None,
        time_budget: float | None = None,
        quantile: float | Sequence[float] | None = None,
        tweedie_power: float | None = None,
        monotone: Mapping[str, int] | None = None,
        test_fraction: float | None = None,
        refit: bool | None = None,
        time: str | int | None = "auto",
        groups: str | int | None = None,
        series: str | int | Sequence[str | int] | None = None,
        offset: str | int | None = None,
        exposure: str | int | None = None,
        lags: str | int | Sequence[str | int] | None = None,
        horizon: str | int = "auto",
        text: str | int | Sequence[str | int] | None = None,
    ) -> None:
        self._keep(locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._partial_fit(X, y, (), sample_weight)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._start(X, y, (), sample_weight, self._step(), wait=False)

    def predict(self, X: Any) -> Any:
        predictions = self._apply(X, Predictor.predictions)
        return predictions[:, 0] if self._flat else predictions

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Any, Any]:
        """Give the lower and upper ends of intervals that hold this share of the true values."""
        check_is_fitted(self)
        if not (self._state.predictor.model.intervals or self._state.task.step.levels[1:]):
            raise InputError(
                "This model has no held-back errors, which intervals need: it had very few rows, "
                "or partial_fit has solved it again. Call fit on all rows."
            )
        ends = self._apply(X, partial(_ends, level))
        return (ends[:, 0, 0], ends[:, 1, 0]) if self._flat else (ends[:, 0], ends[:, 1])

    def _step_for(self, step: Fit, y: HostArray, classes: Any) -> Fit:
        self._flat = y.ndim == 1 and not step.levels[1:]
        return step

    def _encoder(self) -> Encode:
        return partial(check_array, ensure_2d=False, dtype=float, input_name="y")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class ELMClassifier(ClassifierMixin, _Elm):  # type: ignore[misc]
    """This estimator tells two or more classes apart, by the settings of `Fit` and `Data`."""

    __module__ = "pipeline"  # where pickles look for it

    def __init__(
        self,
        neurons: int | None = None,
        *,
        activation: str = "auto",
        weights: str = "auto",
        scaling: str = "auto",
        gamma: float | None = None,
        linear: bool = True,
        plasticity: str | float | None = None,
        solver: str = "auto",
        rank: int | str | None = None,
        penalty: float | None = None,
        precision: str = "auto",
        class_weights: str | Mapping[Any, float] | None = None,
        probabilities: bool = False,
        random_state: Any = 0,
        grids: int | str | None = None,
        refine: int | None = None,
        effort: str | None = None,
        time_budget: float | None = None,
        threshold: float | str | Mapping[str, float] | None = None,
        monotone: Mapping[str, int] | None = None,
        test_fraction: float | None = None,
        refit: bool | None = None,
        time: str | int | None = "auto",
        groups: str | int | None = None,
        series: str | int | Sequence[str | int] | None = None,
        offset: str | int | None = None,
        text: str | int | Sequence[str | int] | None = None,
    ) -> None:
        self._keep(locals())

    @property
    def threshold_(self) -> float:
        """The probability of the second of two classes above which it is predicted."""
        check_is_fitted(self)
        objective = self._state.predictor.model.classifier
        if not objective or objective.outputs != 2:
            raise AttributeError("threshold_ is for two classes.")
        weights = objective.class_weights
        return 0.5 if weights is None else float(weights[0] / weights.sum())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._start(X, y, None, sample_weight, self._step(), wait=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        keeps_threshold = isinstance(getattr(self, "_state", None), GriddedState)
        if Fit(threshold=self.threshold).chooses_threshold and not keeps_threshold:
            raise InputError(
                "partial_fit keeps no rows on which to choose a threshold. Give threshold a "
                "probability, or call fit on all rows."
            )
        if classes is None and not self.__sklearn_is_fitted__():
            raise InputError("The first call of partial_fit needs classes. List them all.")
        if (
            classes is not None
            and self.__sklearn_is_fitted__()
            and set(classes) != set(self.classes_)
        ):
            raise InputError("classes differs from that of the first call. Leave it out.")
        return self._partial_fit(X, y, classes, sample_weight)

    def predict(self, X: Any) -> Any:
        return self._apply(X, partial(_labels, getattr(self, "classes_", np.zeros(0))))

    def predict_proba(self, X: Any) -> Any:
        return self._apply(X, Predictor.linked)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        return super().score(X, _unwrapped(y), sample_weight)

    def _step_for(self, step: Fit, y: HostArray, classes: Any) -> Fit:
        check_classification_targets(y)
        self.classes_ = np.unique(y if classes is None else _unwrapped(classes))
        if not 2 <= (count := len(self.classes_)) <= MAX_CLASSES:
            raise InputError(f"y has {count} class(es). Give it from 2 to {MAX_CLASSES:,}.")
        step.check_threshold(count)
        if not isinstance(given := self.class_weights, Mapping):
            return step
        labels = target_columns.labels_of(self.classes_) or ()
        named = (labels[place] for place in self._encoder()(np.array(list(given), object)))
        return replace(step, class_weights=dict(zip(named, given.values(), strict=True)))

    def _encoder(self) -> Encode:
        return partial(_codes, self.classes_)


def _warn(*notes: str) -> None:
    """Warn of each note at the line that called `fit` or `partial_fit`."""
    warn(*notes, stacklevel=4)


def _check_weighing(task: EstimatorTask, rows: HostArray) -> None:
    """Refuse weights that leave nothing to learn. They are the last column of the rows."""
    if not len(weighing := rows[rows[:, -1] > 0]):
        raise InputError("Every sample weight is zero. Give some rows more.")
    if task.classes and not np.ptp(weighing[:, -2]):
        raise InputError("Only one class has rows whose weight is above 0. Weigh two or more.")


def _distinct(X: Partitions, y: Any) -> HostArray:
    parts = map(delayed(_unwrapped), X.alongside(y))
    return np.concatenate(compute(*map(delayed(np.unique), parts)))


def _unwrapped(y: Any) -> Any:
    """Give a series' labels their NumPy type. scikit-learn would make floats of nullable ones."""
    y = frames.as_pandas(y)
    if frames.is_arrow(y) and not isinstance(y, pd.Series | pd.DataFrame):
        parts = pa.chunked_array(y if hasattr(y, "__arrow_c_stream__") else [pa.array(y)])
        y = pd.Series(pd.arrays.ArrowExtensionArray(ordinary(parts.combine_chunks())))
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return _unwrapped(y.iloc[:, 0])[:, None]
    if not isinstance(y, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return y
    if pd.isna(y).any():
        raise InputError("Input y contains NaN or another missing value. Leave out those rows.")
    labels = pd.Series(y)
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(labels.cat.categories.dtype)
    elif pa.types.is_dictionary(kind := getattr(labels.dtype, "pyarrow_dtype", pa.null())):
        labels = labels.astype(pd.ArrowDtype(kind.value_type))
    return labels.infer_objects().to_numpy()


def _codes(classes: HostArray, y: HostArray) -> HostArray:
    y = column_or_1d(_unwrapped(y), warn=True)
    codes: HostArray = pd.Index(classes).get_indexer(y)
    if (codes < 0).any():
        raise InputError(
            f"{y[codes.argmin()]} is not among the classes: {words.listed(classes.tolist())}."
        )
    return codes


def _contributions(predictor: Predictor, block: HostArray) -> HostArray:
    return Explainer(predictor).cells(block)


def _labels(classes: HostArray, predictor: Predictor, block: HostArray) -> HostArray:
    labels: HostArray = classes[predictor.decided(predictor.scores(block))]
    return labels


def _ends(level: float, predictor: Predictor, block: HostArray) -> HostArray:
    return np.stack(predictor.bounds(block, predictor.linked(block), level), axis=1)
