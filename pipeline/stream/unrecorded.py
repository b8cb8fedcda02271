"""Find a table's overlap with a learner that was stored without a ledger.

Such a learner still has its last few hundred rows, scaled, and the codes of their labels.
"""

import numpy as np

from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream import overlap
from pipeline.stream.codes import ClassCodes
from pipeline.stream.extent import COUNT, MEAN, SQUARES
from pipeline.stream.learner import State
from pipeline.stream.ledger import Ledger, RowHashes, hashed
from pipeline.stream.overlap import LONG_RUN
from pipeline.stream.scaling import CLIP
from pipeline.stream.tile import LONGEST


def may_be_last(step: Replay, state: State, x: HostArray) -> HostArray:
    """Tell which rows scale to the last one that was learned."""
    return _equal(_scaled(step, state, x, state.scaling.offset, state.scaling.scale), state, 1)


def ends_with_last_rows(step: Replay, state: State, x: HostArray, y: HostArray) -> bool:
    """Tell whether these rows end as the learned ones did, by undoing the running scale."""
    rows = min(len(x), state.rows, LONGEST)
    count, mean, squares = state.scaling.extent.columns[:, [COUNT, MEAN, SQUARES]].T
    for back in range(1, min(rows, max(state.rows - LONG_RUN, 1)) + 1):
        row, scale = x[-back], np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1))
        if not _equal(_scaled(step, state, row[None], mean, scale), state, back)[0]:
            return False
        count, gap = count - ~np.isnan(row), np.nan_to_num(row - mean)
        shift = gap / np.maximum(count, 1)
        mean, squares = mean - shift, squares - gap * (gap + shift)
    differences = np.abs(_codes(state, y[-rows:]) - state.past_labels[-rows:])
    known = state.past[-min(state.rows, LONGEST) :]
    unusual = len(np.unique(known, axis=0)) == len(known) and _are_amounts(known)
    return bool(
        (differences > 1e-9).mean() < 0.1 and (rows >= min(LONG_RUN, state.rows) or unusual)
    )


def shares_labels(state: State, y: HostArray) -> bool:
    """Tell whether a run of the last labels that were learned is among these."""
    old, new = (
        RowHashes(hashed(codes[:, None]), np.zeros(len(codes), np.uint64))
        for codes in (state.past_labels[-state.rows :], _codes(state, y))
    )
    return len(overlap.shared_rows(Ledger.after(0).including(old), new)[0]) >= LONG_RUN / 2


def _are_amounts(z: HostArray) -> bool:
    """Tell whether most scaled rows differ by more than a running scale makes equal ones do."""
    return len(np.unique(z.round(1), axis=0)) > len(z) / 2


def _scaled(step: Replay, state: State, x: HostArray, mean: HostArray, sd: HostArray) -> HostArray:
    if step.scaling != "running":
        mean, sd = state.scaling.offset, state.scaling.scale
    z = np.nan_to_num((x - mean) / np.where(sd > 1e-7 * state.scaling.scale, sd, np.inf))
    return np.asarray(z if step.scaling == "none" else np.clip(z, -CLIP, CLIP))


def _equal(z: HostArray, state: State, back: int) -> HostArray:
    return np.asarray(np.isclose(z, state.past[-back, : z.shape[1]], 1e-5, 1e-5).all(axis=1))


def _codes(state: State, y: HostArray) -> HostArray:
    if isinstance(codes := state.codes, ClassCodes):
        return ClassCodes(codes.order).encode(y)
    return (y - codes.origin) / (codes.unit or 1)
