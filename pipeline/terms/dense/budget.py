"""Meet a time budget: measure the cluster's speed, and find the largest layer that should fit."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from pipeline.numerics import gpu
from pipeline.numerics.arrays import library
from pipeline.terms.dense.algebra.costs import EXPECTED_PASSES, Footprint, Shape
from pipeline.terms.learner import FitContext

_FEWEST_NEURONS = 16
_GROWTH = 1.05
# Of the time that is left. The rest is for the errors of the estimate.
_PLANNED = 0.85
_PROBE_SECONDS = 0.05


@dataclass(frozen=True)
class Budget:
    """A budget is a deadline, with the measured speed and memory of the cluster."""

    deadline: float  # on the clock of time.perf_counter
    rate: float  # of one task, in operations a second
    lanes: int
    memory: float  # of one worker
    pass_seconds: float  # what a pass takes apart from its arithmetic
    test_rows: int

    @classmethod
    def measured(cls, fit: FitContext) -> "Budget | None":
        """Measure the cluster after the survey, whose time stands for that of reading the table."""
        passes, step, raw = fit.passes, fit.step, fit.raw
        if step.time_budget is None:
            return None
        rate, card = passes.call("measure", _probe, raw.gpu, step.settled().precision).result()
        memory = card or passes.worker_memory()
        lanes = min(passes.lanes(), len(raw.holding(test=False)))
        return cls(fit.deadline, rate, lanes, memory, passes.seconds["survey"], raw.split.test_rows)

    def left(self) -> float:
        return self.deadline - time.perf_counter()

    def operations(self) -> float:
        """Count the operations that there is still time for."""
        return self.left() * self.rate * self.lanes

    def allows_pass(self, shape: Shape) -> bool:
        """Say whether there is time for another conjugate gradient pass, and then the test."""
        return self._passes(shape, shape.iteration(), 1) + self._testing(shape) < self.left()

    def neurons(self, shape: Shape, with_linear: bool, loo_rows: int) -> tuple[int, str]:
        """Give the most neurons that the budget allows, and what kept them from being more."""
        linear, seconds = shape.features * with_linear, _PLANNED * self.left()
        exact = Footprint()  # the exact solver's
        limits: dict[str, Callable[[Shape], bool]] = {
            "more would outnumber the training rows": lambda s: s.width - linear > s.rows,
            "more would not fit in a worker's memory": lambda s: (
                exact.of_layer(s.width, s.features) + exact.of_outputs(s) > 0.7 * self.memory
            ),
            "the most that should finish within time_budget": lambda s: (
                self.seconds(s, loo_rows) > seconds
            ),
        }
        neurons = _FEWEST_NEURONS
        while True:
            more = math.ceil(neurons * _GROWTH)
            for why, exceeded in limits.items():
                if exceeded(replace(shape, width=more + linear)):
                    return neurons, why
            neurons = more

    def seconds(self, shape: Shape, loo_rows: int) -> float:
        if shape.favours_iterating(loo_rows):
            solving = self._passes(shape, shape.preconditioned(), EXPECTED_PASSES + 1)
        else:
            solving = self._passes(shape, shape.exact(loo_rows), 2)
        return solving + shape.serial() / self.rate + self._testing(shape)

    def _passes(self, shape: Shape, operations: float, count: int) -> float:
        """Estimate the seconds of `count` passes, using the measured time of reading."""
        arithmetic = operations - count * shape.reading(shape.rows)
        return arithmetic / (self.rate * self.lanes) + count * self.pass_seconds

    def _testing(self, shape: Shape) -> float:
        return shape.multiplying(self.test_rows, 10) / (self.rate * self.lanes) + self.pass_seconds


def _probe(on_gpu: bool, precision: str) -> tuple[float, float]:
    """Measure the rate of a matrix product, and the free memory of the GPU if there is one."""
    size = 4096 if on_gpu else 512
    square, quickest = library(on_gpu).ones((size, size), precision), math.inf
    end = time.perf_counter() + _PROBE_SECONDS
    while (started := time.perf_counter()) < end or quickest == math.inf:
        float((square @ square)[0, 0])
        quickest = min(quickest, time.perf_counter() - started)
    return 2 * size**3 / quickest, gpu.free_bytes() if on_gpu else 0
