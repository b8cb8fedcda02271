"""Give a learner further inputs, which were 0 in every row that it has learned."""

from dataclasses import replace

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.numerics.simd import aligned, padded_zeros
from pipeline.settings import Replay
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.stream_learner import LearnerState


def widen(step: Replay, state: LearnerState, more: int) -> None:
    """Append inputs that range from 0 to 1. The state is as if they had always been there.

    The neurons take them through random weights like their others. An input of 0 adds nothing to
    a drive, so all that the heads have learned still holds.
    """
    zeros = np.zeros(more)
    layer, heads, inputs, linear = state.layer, state.heads, len(state.low), more * step.linear
    size = np.sqrt((layer.weights**2).sum() / max(layer.weights.size, 1))
    drawn = generator(step.seed, "widening", inputs).normal(0, size, (more, len(layer.bias)))
    state.layer = replace(
        layer,
        weights=np.vstack([layer.weights, drawn]),
        linear=np.append(layer.linear, inputs + np.arange(linear)),
    )
    state.low, state.high = np.append(state.low, zeros), np.append(state.high, zeros + 1)
    state.scaling = state.scaling.widened(more, state.rows)
    ends = np.arange(inputs, state.past.shape[1] + 1, inputs)  # of the rows, and of any means
    state.past = np.insert(state.past, ends.repeat(more), 0, axis=1)

    def spaced(array: HostArray, axis: int = -1) -> HostArray:
        return np.insert(array, np.full(linear, layer.width), 0, axis)

    def padded(weights: HostArray) -> HostArray:
        columns, flat = state.layer.width + 1, spaced(weights.reshape(-1, weights.shape[-1]))
        wider = padded_zeros(len(flat), columns, weights.dtype)
        wider[:, :columns] = flat[:, :columns]
        return wider.reshape(*weights.shape[:-1], -1)

    heads.weights = padded(heads.weights)
    if not isinstance(heads, HeadBank):
        heads.velocity = padded(heads.velocity)
        return
    if ridge := heads.ridge:
        ridge.gram = spaced(spaced(ridge.gram), 0)
        ridge.cross, ridge.weights = spaced(ridge.cross), spaced(ridge.weights)
    if heads.recent:
        heads.recent.inputs = aligned(np.pad(heads.recent.inputs, [(0, more), (0, 0)]))
