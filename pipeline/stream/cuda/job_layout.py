"""The kernels take a learner's heads as one run of bytes, with a Job that maps it."""

import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from pipeline.numerics import kernels
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream import tile
from pipeline.stream.heads import (
    bank,
    calibration,
    contest,
    online_grids,
    online_ridge,
    poster,
    recent,
)
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.heads.poster import PosterHead
from pipeline.stream.stream_learner import LearnerState

_WARPS = 8


def _constants(*modules: ModuleType) -> dict[str, float]:
    """Collect the public numbers of the CPU's loops, which their CUDA twins use by those names."""
    named = (item for module in modules for item in vars(module).items())
    return {name: value for name, value in named if name[0] != "_" and type(value) in (int, float)}


KERNELS = {
    "poster": kernels.Kernel(
        "poster", ["job", "warp", "calibration", "poster"], 32, _constants(poster, calibration)
    ),
    "auto": kernels.Kernel(
        "bank",
        ["job", "warp", "recent", "online_grids", "calibration", "contest", "ridge", "bank"],
        32 * _WARPS,
        _constants(bank, calibration, contest, recent, online_ridge, online_grids, tile),
    ),
}
_STRUCT = kernels.text("job").partition("struct Job {")[2].partition("};")[0]
_TYPES = {name: kind for kind, name in re.findall(r"^ +(\w.*?) (\w+);", _STRUCT, re.MULTILINE)}
JOB = np.dtype([(name, "f8" if kind == "double" else "i8") for name, kind in _TYPES.items()])


@dataclass(frozen=True)
class _Field:
    """This names one field of the state that the CPU keeps."""

    owner: object
    name: str


# By their names in the Job, the most used first. The kernel's own arrays are given by value.
_Parts = dict[str, _Field | HostArray]


@dataclass(frozen=True)
class PackedHeads:
    """This is one learner's heads as bytes, with its Job and the way back into its state."""

    job: dict[str, float]
    data: HostArray
    _places: list[tuple[_Field, slice, np.dtype[Any]]]

    @classmethod
    def of(cls, step: Replay, state: LearnerState, shared_bytes: int) -> "PackedHeads":
        """Pack a learner's state, with the parts that fit in `shared_bytes` first."""
        heads, dtypes = state.heads, {"At<real>": step.precision, "At<double>": "f8"}
        settings, parts = (
            _bank(step, heads, len(state.low))
            if isinstance(heads, HeadBank)
            else _poster(step, heads)
        )
        job = settings | {
            "lag": step.lag,
            "inputs": len(state.low),
            "input_stride": state.past.shape[1],
            "neurons": len(state.layer.bias),
            "width": state.layer.width,
            "columns": heads.weights.shape[-1],
            "outputs": heads.weights.shape[-2],
        }
        hot, cold, room = {}, {}, shared_bytes
        for name, part in parts.items():
            value = getattr(part.owner, part.name) if isinstance(part, _Field) else part
            array = np.asarray(value, dtypes.get(_TYPES[name], "i8")).ravel()
            if _padded(array) <= room:
                hot[name], room = array, room - _padded(array)
            else:
                cold[name] = array
        arrays, places, offset = hot | cold, [], 0
        data = np.zeros(sum(map(_padded, arrays.values())), np.uint8)
        for name, array in arrays.items():
            job[name], span = offset, slice(offset, offset + array.nbytes)
            data[span], offset = array.view(np.uint8), offset + _padded(array)
            if isinstance(part := parts[name], _Field):
                places.append((part, span, array.dtype))
        return cls(job | {"hot_bytes": shared_bytes - room}, data, places)

    def unpack(self, data: HostArray) -> None:
        """Copy the kernel's bytes back into the state that was packed."""
        for field, span, dtype in self._places:
            old, new = getattr(field.owner, field.name), data[span].view(dtype)
            value = new.reshape(old.shape).copy() if np.ndim(old) else new.item()
            setattr(field.owner, field.name, value)


def _poster(step: Replay, heads: PosterHead) -> tuple[dict[str, float], _Parts]:
    (rate, normalised), (kept_weight, kept_velocity) = poster.rule(step)
    settings = {
        "rate": rate,
        "normalised": normalised,
        "kept_weight": kept_weight,
        "kept_velocity": kept_velocity,
        "squared": step.loss == "squared",
    }
    parts: _Parts = {"scores": np.zeros(len(heads.weights))}
    return settings, parts | _fields(
        heads, "weights", "velocity", "calibration", "largest_target", "pending"
    )


def _bank(step: Replay, heads: HeadBank, inputs: int) -> tuple[dict[str, float], _Parts]:
    blends, outputs = heads.contest.blends, heads.weights.shape[1]
    rows = tile.usual_rows(step.budget + inputs)
    parts: _Parts = {"scores": np.zeros((_WARPS, outputs)), "rates": np.array(heads.rates)}
    parts |= _fields(heads.contest, "losses", "led", "calibration", "faded_rows")
    parts |= _fields(heads.contest, "gram", "cross", "weights", prefix="blend_")
    parts |= _fields(heads, "weights") | _fields(heads.contest, "pending")
    if heads.recent:
        parts |= {"distances": np.zeros(recent.ROWS), "ring": _Field(heads.recent, "inputs")}
        parts |= _fields(heads.recent, "labels", "count", prefix="ring_")
        parts |= _fields(heads.recent, "faded", "successors")
    if heads.grids:
        names = "gains", "powers", "slopes", "offsets", "sources", "cells"
        parts |= _fields(heads.grids, *names, prefix="grid_")
    parts["opinions"] = np.zeros((rows, blends[-1], outputs))
    if heads.ridge:
        size = len(heads.ridge.gram)
        parts |= {"sums": np.zeros(2 * _WARPS), "pivots": np.zeros(size + outputs)}
        parts |= _fields(heads.ridge, "weights", prefix="ridge_")
        parts |= _fields(heads.ridge, "solved_outputs", "squared_error", "squared_goal", "new_rows")
        parts |= _fields(heads.ridge, "cross", "gram")
        parts["system"] = np.zeros((size + outputs, size))
    settings = {"tile_rows": rows, "plain_heads": blends[0], "heads": blends[-1]}
    return settings | {"has_ridge": bool(heads.ridge), "has_grids": bool(heads.grids)}, parts


def _fields(owner: object, *names: str, prefix: str = "") -> _Parts:
    return {prefix + name: _Field(owner, name) for name in names}


def _padded(array: HostArray) -> int:
    return -(-array.nbytes // 8) * 8
