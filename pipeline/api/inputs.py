"""How the estimators and the transformer check their inputs, and apply a model to them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from dask.base import compute, is_dask_collection
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from pipeline.api import sparse
from pipeline.api.collections import Partitions
from pipeline.data.parsing import frames
from pipeline.errors import InputError
from pipeline.model.predictor import Predictor
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Data, Fit, Reading

# From a predictor and a block of its table, to the answers for those rows.
Answer = Callable[[Predictor, HostArray], HostArray]
_OF_DATA = {each.name for each in fields(Data)}


class TableEstimator(BaseEstimator):  # type: ignore[misc]
    """The estimators and the transformer take the settings of `Fit`, and tables with gaps."""

    def _keep(self, parameters: Mapping[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in parameters.items() if name != "self"})

    def _step(self) -> Fit:
        settings = self.get_params()
        seed = settings.pop("random_state")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        return Fit(
            **{name: settings[name] for name in settings.keys() - _OF_DATA - {"text"}}, seed=seed
        )

    def _data(self) -> Data:
        settings = self.get_params()
        named = {name: settings[name] for name in settings.keys() & _OF_DATA}
        return Data(**named, reading=Reading(text=settings.get("text")))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def checked(estimator: Any, X: Any, reset: bool) -> Any:
    """Check the inputs as scikit-learn does, but let a data frame keep its text and dates."""
    X = frames.as_pandas(X)
    if isinstance(X, pd.DataFrame) and X.size:
        if any(isinstance(name, str) for name in X.columns):
            X = X.rename(columns=str)
        known = [] if reset else list(getattr(estimator, "feature_names_in_", ()))
        if X.columns.is_unique and set(known) == set(X.columns):
            X = X[known]
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    return validate_data(estimator, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")


def checked_weights(weights: Any, rows: int) -> HostArray:
    given = np.full(rows, weights) if np.isscalar(weights) else weights
    array: HostArray = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if array.shape != (rows,):
        raise InputError(f"sample_weight has the shape {array.shape}. Give one for each row.")
    if (array < 0).any():
        raise InputError(f"sample_weight holds {array.min():g}. Make every weight 0 or more.")
    return array


def partitioned(X: Any) -> Any:
    """Split a Dask collection. Do so once: finding a data frame's lengths computes all of it."""
    if issparse(X):
        return sparse.for_fitting(X)
    return Partitions.of(X) if is_dask_collection(X) else frames.as_pandas(X)


def batches(X: Any, y: Any, weights: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Give rows that are `partitioned`, with their targets and weights, a part at a time."""
    if not isinstance(X, Partitions):
        return iter([(X, y, weights)])
    return (compute(*each) for each in X.with_targets(y, weights))


def applied(estimator: Any, predictor: Predictor, answer: Answer, X: Any) -> Any:
    """Answer every row of X. Those of a Dask collection are answered lazily."""
    X = frames.as_pandas(X)
    quick = _is_as_fitted(estimator, X) and not predictor.model.history
    if quick and (block := predictor.few_rows.read(X)) is not None:
        return answer(predictor, block)
    answered = partial(_answered, predictor, answer)
    if issparse(X):
        blocks = sparse.dense_blocks(X)
        return np.concatenate([answered(checked(estimator, b, reset=False)) for b in blocks])
    if not is_dask_collection(X):
        return answered(checked(estimator, X, reset=False))
    partitions = Partitions.of(X)
    checked(estimator, partitions.parts[0].compute(), reset=False)
    return partitions.mapped(answered)


def _is_as_fitted(estimator: Any, X: Any) -> bool:
    """Tell whether X has the very columns of training, so that scikit-learn has nothing to say."""
    if (names := getattr(estimator, "feature_names_in_", None)) is not None:
        return isinstance(X, pd.DataFrame) and X.columns.tolist() == names.tolist()
    return isinstance(X, np.ndarray) and X.shape[1:] == (estimator.n_features_in_,)


def _answered(predictor: Predictor, answer: Answer, X: Any) -> HostArray:
    return answer(*predictor.read(X, stacklevel=5))
