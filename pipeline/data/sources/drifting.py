"""Generate synthetic streams whose concept drifts. The label is the last column."""

from functools import partial

import numpy as np

from pipeline.data.column import Column
from pipeline.numerics.arrays import HostArray

_CONCEPT_ROWS = 25_000
_SEA_THRESHOLDS = np.array([8, 9, 7, 9.5])
_GRADUAL_ROWS = 10_000
HYPERPLANE_INPUTS = 10


def columns(inputs: int) -> tuple[Column, ...]:
    return *(Column(f"x{i + 1}") for i in range(inputs)), Column("label", levels={0.0: 0, 1.0: 0})


def _sea(change_rows: int, rows: HostArray, rng: np.random.Generator) -> HostArray:
    """Draw Street and Kim's concepts. Near a change, a row is ever more likely the new one's."""
    x = rng.uniform(0, 10, (len(rows), 3))
    concept = np.maximum(rows + change_rows * (rng.random(len(rows)) - 0.5), 0) // _CONCEPT_ROWS
    threshold = _SEA_THRESHOLDS[concept.astype(int) % len(_SEA_THRESHOLDS)]
    return _with_noise(x, x[:, 0] + x[:, 1] <= threshold, 0.1, rng)


def hyperplane(rows: HostArray, rng: np.random.Generator) -> HostArray:
    """Label by a plane through the unit cube's middle, which turns a right angle per concept."""
    x = rng.random((len(rows), HYPERPLANE_INPUTS))
    phases = np.pi * np.arange(HYPERPLANE_INPUTS) / HYPERPLANE_INPUTS
    normal = np.cos(np.pi / 2 * rows[:, None] / _CONCEPT_ROWS + phases)
    return _with_noise(x, ((x - 0.5) * normal).sum(axis=1) > 0, 0.05, rng)


def _with_noise(
    x: HostArray, label: HostArray, flipped: float, rng: np.random.Generator
) -> HostArray:
    return np.column_stack([x, label ^ (rng.random(len(x)) < flipped)])


sea, gradual_sea = partial(_sea, 0), partial(_sea, _GRADUAL_ROWS)
