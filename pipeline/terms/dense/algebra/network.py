"""A random layer with its trained output weights, on standardised inputs and targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, namespace
from pipeline.numerics.seeds import generator
from pipeline.terms.dense.algebra.design import Design

_FEW_ROWS = 8
SHUFFLED_ROWS = 1024
# Wide tables have fewer rows shuffled, as the work grows with the square of the width.
_SHUFFLED_WORK = 2**26


@dataclass(frozen=True)
class Network:
    """A network is a layer with output weights. It gives (H - shift) @ beta + intercept."""

    design: Design
    beta: Array
    intercept: Array

    def on(self, xp: Any) -> "Network":
        design = replace(self.design, shift=xp.asarray(self.design.shift))
        return Network(design, xp.asarray(self.beta), xp.asarray(self.intercept))

    def outputs(self, x: Array) -> Array:
        if len(x) <= _FEW_ROWS and isinstance(x, np.ndarray) and x.dtype == np.float64:
            return self._of_few(x)
        return self.design.project(x, self.beta) + self.intercept

    def _of_few(self, x: HostArray) -> Array:
        """Compute the outputs plainly. The tiles and panels of many rows take longer to set up."""
        layer = self.design.layer
        hidden = x @ layer.weights + layer.bias
        if layer.gamma:
            hidden -= layer.gamma * (x * x).sum(axis=1, keepdims=True)
        layer.kind.activate(hidden, np.zeros(len(layer.bias)))
        whole = np.concatenate([hidden, x[:, layer.linear]], axis=1)
        return (whole - self.design.shift) @ self.beta + self.intercept

    def effects(self, sample: Array, seed: int) -> HostArray:
        """For each input, the RMS change in the outputs when its values are shuffled."""
        xp, inputs = namespace(sample), sample.shape[1]
        rows = min(SHUFFLED_ROWS, max(8, _SHUFFLED_WORK // inputs**2))
        chosen = generator(seed, "effects").permutation(len(sample))[:rows]
        model, x = self.on(xp), sample[xp.asarray(chosen)].astype(self.design.shift.dtype)
        outputs, others, effects = model.outputs(x), xp.roll(x, 1, axis=0), np.empty(inputs)
        for column in range(inputs):
            shuffled = x.copy()
            shuffled[:, column] = others[:, column]
            effects[column] = float(((model.outputs(shuffled) - outputs) ** 2).mean()) ** 0.5
        return effects

    def relevance(self) -> HostArray:
        """Σ |βᵢ wᵢ| for each input, over all neurons and outputs. A linear neuron's w is 1."""
        layer, size = self.design.layer, abs(self.beta).sum(axis=1)
        relevance: HostArray = abs(layer.weights) @ size[: len(layer.bias)]
        relevance[layer.linear] += size[len(layer.bias) :]
        return relevance
