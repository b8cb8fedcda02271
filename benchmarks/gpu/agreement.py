"""Run each part of the pipeline on the card and on a CPU, in float64, and compare the figures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.gpu import coverage
from benchmarks.gpu.rig import SOURCE, Finding, Rig
from pipeline import Data, Fit, Replay, Sweep, Workflow
from pipeline.settings.kinds import NEURONS, SOLVERS

_TOLERANCE = 1e-4
_GRID_ROWS = 6000  # the grids of a tiny table stay off the card
_FIGURES = "accuracy", "auc", "log_loss", "window_accuracy", "faded_accuracy", "drifts"
_FIT = Fit(neurons=30, weights="gaussian", solver="exact", rank=12, precision="float64")
_POSTER = Replay(neurons=30, activation="rbf", learner="poster", precision="float64")
_BANK = replace(_POSTER, learner="auto")
STEPS: dict[str, Fit | Sweep] = {
    **{solver: replace(_FIT, solver=solver) for solver in SOLVERS},
    "grids": replace(_FIT, grids=16),
    "neurons": Sweep(_FIT, {"activation": [n for n in NEURONS if NEURONS[n].fits]}, timed=False),
    # A sweep always runs on the card, which a single replay does only if that is faster.
    "poster": Sweep(_POSTER, {"rate": [0.001]}),
    "bank": Sweep(_BANK, {"activation": [n for n in NEURONS if NEURONS[n].replays]}),
    "sweep": Sweep(_POSTER, {"rate": [0.001, 0.003], "delay": [0, 5]}),
}


def of_step(name: str, rig: Rig) -> Finding:
    rows = max(rig.size.compared_rows, _GRID_ROWS * (name == "grids"))
    results = (rig.result(on, rows, STEPS[name]) for on in (rig.gpu, rig.cpu))
    return compared(*({n: result[n].values for n in _FIGURES if n in result} for result in results))


def of_evaluation(rig: Rig) -> Finding:
    """Evaluate a model with grids and a learner, both made on the CPU."""
    rows = rig.size.compared_rows
    data, found = rig.parquet(2 * rows), (dict[str, Any](), dict[str, Any]())
    steps: dict[str, Fit | Replay] = {"grids": replace(_FIT, grids=16), "bank": _BANK}
    for name, step in steps.items():
        store = rig.stored(rig.cpu, Workflow(Data(SOURCE, rows=rows), {name: step}))
        for figures, on in zip(found, (rig.gpu, rig.cpu), strict=True):
            summary = rig.evaluated(on, store, data)
            (model,), drift = summary["models"], summary["drift"].values()
            figures |= {f"{name} {n}": model[n] for n in _FIGURES if n in model}
            figures[f"{name} drift"] = [column["score"] for column in drift]
    return compared(*found)


def of_kernels(rig: Rig) -> Finding:
    """Name any kernel that the comparisons before this check have not launched."""
    idle = rig.on_card(coverage.idle)
    faults = [f"no comparison launched {', '.join(idle)}"] * bool(idle)
    return Finding({"kernels launched": len(coverage.KERNELS) - len(idle)}, faults)


def compared(found: Mapping[str, Any], expected: Mapping[str, Any]) -> Finding:
    """Give the largest difference, and name the figures that differ. NaN equals only NaN."""
    gaps = {}
    for name, wanted in expected.items():
        pair = np.nan_to_num(np.array([found[name], wanted], float), nan=-1)
        gaps[name] = float(abs(pair[0] - pair[1]).max())
    faults = [f"{name} differs by {gap:.2g}" for name, gap in gaps.items() if gap > _TOLERANCE]
    return Finding({"largest difference": max(gaps.values())}, faults)
