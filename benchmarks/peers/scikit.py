"""scikit-learn: ridge regression on our hidden layer, and boosted trees on the inputs."""

import time
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV

from benchmarks.peers.inputs import Layer, Split
from benchmarks.peers.measure import Measurement


def ridge(split: Split, store: Path) -> Measurement:
    """It holds H and several copies, in float64: in float32 its leave-one-out error is unsound."""
    (training, test), layer = split.read(), Layer.stored(store)
    started = time.perf_counter()
    model = RidgeCV(np.logspace(-4, 2, 7)).fit(layer.hidden(training.x), training.y)
    error = test.mse(layer.outputs(test.x, model.coef_.astype(np.float32)) + model.intercept_)
    return Measurement(time.perf_counter() - started, error, {"penalty": float(model.alpha_)})


def boosting(split: Split, trees: int, leaves: int) -> Measurement:
    """Up to so many trees: it stops early, by a tenth of the training rows."""
    training, test = split.read()
    started = time.perf_counter()
    model = HistGradientBoostingRegressor(max_iter=trees, max_leaf_nodes=leaves, random_state=0)
    error = test.mse(model.fit(training.x, training.y).predict(test.x))
    return Measurement(time.perf_counter() - started, error, {"trees": model.n_iter_})
