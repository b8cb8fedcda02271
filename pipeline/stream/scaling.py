"""Scale a stream's inputs without seeing any later row."""

from dataclasses import dataclass

import numpy as np

from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream.input_statistics import COUNT, MEAN, SQUARES, InputStatistics

# Scaled inputs stay within this, so that one wild row cannot wreck a head.
CLIP = 5.0
# The statistics go down one column at a time, so they take rows that stay in the cache together.
_CACHED_ROWS = 256


@dataclass
class Scaling:
    """Inputs are scaled as z = (x - offset) / scale, where both may follow the rows so far."""

    offset: HostArray
    scale: HostArray
    total: HostArray  # of the scaled rows
    extent: InputStatistics

    @classmethod
    def start(cls, step: Replay, low: HostArray, high: HostArray) -> "Scaling":
        offset, scale = np.zeros(len(low)), np.ones(len(low))
        if step.scaling == "range":
            offset, scale = low.copy(), np.where(high > low, high - low, 1.0)
        elif step.needs_range:
            offset = (low + high) / 2  # it changes no distance, and keeps digits in the squares
        return cls(offset, scale, np.zeros(len(low)), InputStatistics.start(len(low)))

    def advance(self, step: Replay, x: HostArray, before: int) -> HostArray:
        """Scale x (rows, inputs), which comes after `before` rows. A gap becomes 0.

        For incremental ReLU neurons, each row is followed by the mean of the scaled rows so far.
        """
        z = np.empty(x.shape)
        for start in range(0, len(x), _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            z[rows] = self.extent.advance(x[rows], before + start)
        gaps = np.isnan(z)
        if step.scaling == "running":
            count, self.offset, squares = self.extent.columns.T[[COUNT, MEAN, SQUARES]]
            self.scale = np.sqrt(squares / np.maximum(count, 1))
            np.clip(z, -CLIP, CLIP, out=z)
        else:
            z = (np.clip(x, *self.bounds(step)) - self.offset) / self.scale
        z[gaps] = 0
        if Neuron.named(step.activation).with_running_mean:
            totals = np.vstack([self.total, z]).cumsum(axis=0)[1:]
            self.total = totals[-1].copy()
            z = np.hstack([z, totals / (before + 1 + np.arange(len(z)))[:, None]])
        return z

    def ask(self, step: Replay, x: HostArray, before: int) -> HostArray:
        """Scale each row of x (rows, inputs) as if it came next, and change nothing.

        Inputs are scaled apart from each other, so the rows can lie side by side as one wide row.
        """
        each = np.tile(np.arange(x.shape[1]), len(x))
        extent = InputStatistics(self.extent.columns[each], self.extent.early[each])
        wide = Scaling(self.offset[each], self.scale[each], self.total[each], extent)
        parts = 2 if Neuron.named(step.activation).with_running_mean else 1
        return np.hstack([*wide.advance(step, x.reshape(1, -1), before).reshape(parts, *x.shape)])

    def widened(self, more: int, rows: int) -> "Scaling":
        """Append inputs that have been 0 for so many rows."""
        zeros = np.zeros(more)
        return Scaling(
            np.append(self.offset, zeros),
            np.append(self.scale, zeros + 1),
            np.append(self.total, zeros),
            self.extent + InputStatistics.of_moments(zeros + rows, zeros, zeros),
        )

    def bounds(self, step: Replay) -> tuple[HostArray, HostArray]:
        """Give the least and greatest values, each (inputs,), to which inputs are clipped."""
        reach = self.scale * (np.inf if step.scaling == "none" else CLIP)
        return self.offset - reach, self.offset + reach
