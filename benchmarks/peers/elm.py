"""hpelm in single precision, with our hidden weights."""

import time
from pathlib import Path

import hpelm
import numpy as np

from benchmarks.peers.inputs import Examples, Layer, Split
from benchmarks.peers.measure import Measurement
from pipeline.numerics.arrays import HostArray

_BATCH = 4096
_VALIDATION_ROWS = 16_384
_PENALTIES = 10.0 ** np.arange(4)  # smaller ones are lost in the rounding of its float32 sums


def tuned(split: Split, store: Path) -> Measurement:
    """The fastest settings found, and a penalty chosen on rows that are then trained on too.

    Its tanh neurons span the same functions as its sigmoid ones, in less time. Its "basic" solver
    stays within NumPy's BLAS, where the default one has SciPy's threads compete with NumPy's.
    """
    (training, test), layer = split.read(), Layer.stored(store)
    started = time.perf_counter()
    elm = hpelm.ELM(len(layer.weights), 1, precision="single", batch=_BATCH, accelerator="basic")
    elm.add_neurons(len(layer.bias), "tanh", layer.weights / 2, layer.bias / 2)
    _add_linear(elm, len(layer.weights))
    z, y = layer.scaled(training.x), training.y[:, None]
    held = min(_VALIDATION_ROWS, len(z) // 10)
    elm.add_data(z[held:], y[held:])
    validation, hidden = Examples(z[:held], y[:held, 0]), elm.project(z[:held])
    penalty = min(_PENALTIES, key=lambda p: validation.mse(hidden @ _solved(elm, p)))
    elm.add_data(z[:held], y[:held])
    elm.nnet.set_B(_solved(elm, penalty))
    error = test.mse(_predicted(elm, layer.scaled(test.x)))
    return Measurement(time.perf_counter() - started, error, {"penalty": penalty})


def as_it_comes(split: Split, store: Path) -> Measurement:
    """Sigmoid neurons, and its own batch size, solver and penalty."""
    (training, test), layer = split.read(), Layer.stored(store)
    started = time.perf_counter()
    elm = hpelm.ELM(len(layer.weights), 1, precision="single")
    elm.add_neurons(len(layer.bias), "sigm", -layer.weights, -layer.bias)  # it has 1 / (1 + eˣ)
    _add_linear(elm, len(layer.weights))
    elm.train(layer.scaled(training.x), training.y[:, None], "r")
    error = test.mse(_predicted(elm, layer.scaled(test.x)))
    return Measurement(time.perf_counter() - started, error)


def _add_linear(elm: hpelm.ELM, inputs: int) -> None:
    """A neuron for each input, and a constant one for the intercept."""
    elm.add_neurons(inputs + 1, "lin", np.eye(inputs, inputs + 1), np.eye(inputs + 1)[-1])


def _solved(elm: hpelm.ELM, penalty: float) -> HostArray:
    """The "basic" solver's own solve is a slow pseudo-inverse."""
    gram, moment = elm.nnet.get_corr()
    beta: HostArray = np.linalg.solve(gram + penalty * np.eye(len(gram)), moment)
    return beta.astype(np.float32)


def _predicted(elm: hpelm.ELM, z: HostArray) -> HostArray:
    return np.concatenate([elm.predict(part) for part in np.array_split(z, len(z) // _BATCH + 1)])
