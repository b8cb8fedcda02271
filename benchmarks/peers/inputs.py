"""What the batch peers are given, off the clock: our rows, our split and our hidden layer."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import zarr

from pipeline.data.table import Table
from pipeline.numerics.arrays import HostArray


@dataclass(frozen=True)
class Examples:
    x: HostArray
    y: HostArray

    @classmethod
    def read(cls, table: Table, rows: range) -> "Examples":
        """In float32, which holds SUSY's values exactly. Its target is the first column."""
        values = np.empty((len(rows), len(table.columns)), np.float32)
        for start in range(0, len(rows), table.chunk_rows):
            chunk = slice(start, start + table.chunk_rows)
            values[chunk] = table.read(rows[chunk])
        return cls(values[:, 1:], values[:, 0])

    def mse(self, predictions: HostArray) -> float:
        return float(np.mean((predictions.ravel() - self.y) ** 2, dtype=float))


@dataclass(frozen=True)
class Split:
    table: Table
    training: range
    test: range

    def read(self) -> tuple[Examples, Examples]:
        return Examples.read(self.table, self.training), Examples.read(self.table, self.test)


@dataclass(frozen=True)
class Layer:
    """A stored fit's scaling and sigmoid neurons, under their names in the store."""

    input_min: HostArray
    input_max: HostArray
    input_mean: HostArray
    input_scale: HostArray
    weights: HostArray
    bias: HostArray

    @classmethod
    def stored(cls, store: Path) -> "Layer":
        term = store / "step/model/dense"
        arrays = (zarr.open_array(term / name, mode="r") for name in cls.__dataclass_fields__)
        return cls(*(np.asarray(array[:], np.float32) for array in arrays))

    @property
    def width(self) -> int:
        return sum(self.weights.shape)

    def scaled(self, x: HostArray) -> HostArray:
        z: HostArray = np.clip(x, self.input_min, self.input_max) - self.input_mean
        z /= self.input_scale
        return z

    def hidden(self, x: HostArray) -> HostArray:
        """H with its linear neurons. Like ours, it takes the sigmoid as ½ + ½ tanh(·/2)."""
        z, neurons = self.scaled(x), len(self.bias)
        h: HostArray = z @ np.pad(self.weights / 2, [(0, 0), (0, z.shape[1])])
        h += np.pad(self.bias / 2, (0, z.shape[1]))
        np.tanh(h, out=h)
        h /= 2  # the intercept takes up the other ½
        h[:, neurons:] = z
        return h

    def outputs(self, x: HostArray, beta: HostArray) -> HostArray:
        tiles = np.array_split(x, len(x) // 1024 + 1)
        return np.concatenate([self.hidden(tile) @ beta for tile in tiles])
