"""Choose whose model answers when the user names no step."""

import hashlib
from collections.abc import Mapping

import xarray as xr

from pipeline.numerics.arrays import HostArray

LOSS, _MARK = "held_back_log_loss", "rows_digest"


def evidence(loss: float, rows: HostArray) -> xr.DataArray:
    """Lay out a classifier's loss on its held-back rows, with a mark of which rows those were."""
    return xr.DataArray(loss, attrs={_MARK: hashlib.sha256(rows.tobytes()).hexdigest()[:16]})


def rivals(steps: Mapping[str, xr.Dataset]) -> dict[str, float]:
    """Give the held-back loss of the first step, and of each that has one on the same rows."""
    losses = {name: step[LOSS] for name, step in steps.items() if LOSS in step}
    if (first := losses.get(next(iter(steps), ""))) is None:
        return {}
    return {n: float(own) for n, own in losses.items() if own.attrs[_MARK] == first.attrs[_MARK]}


def chosen(steps: Mapping[str, xr.Dataset]) -> str:
    """Name the best of the `rivals` among these steps with a model, or else the first step."""
    losses = rivals(steps)
    return min(losses, key=losses.__getitem__, default=next(iter(steps)))
