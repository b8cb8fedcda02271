"""Time the workflow and single steps on the card. Goals and least scores hold at the full size."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benchmarks.gpu import card
from benchmarks.gpu.rig import FULL, SOURCE, Finding, Rig, Size
from pipeline import Data, Fit, Replay, Sweep, Workflow
from pipeline.cli import workflow_file

_WORKFLOW = Path(__file__).parents[2] / "workflows" / "susy.py"
GOAL_SECONDS = {"exact": 1.5, "compressive": 5, "replays": 10}  # on an H100
_GRAM_GOAL = 0.6
# A step that scores less has gone wrong: on CPUs, each passes these with far fewer rows.
_LEAST = {"auc": 0.82, "accuracy": 0.7}
# So many times fewer rows, for what would take too long on all of them.
_FEWER = {"banks": 10, "evaluation": 5}


def steps(size: Size) -> dict[str, Fit | Sweep]:
    usual, tested = size.neurons, size.rows // 10
    exact = Fit(neurons=usual, weights="ternary", solver="exact", test_rows=tested)
    compressive = replace(exact, neurons=8 * usual, solver="compressive", rank=usual * 2 // 5)
    narrow = replace(exact, neurons=usual // 4)
    poster = Replay(inputs=range(1, 9), neurons=usual * 3 // 5, activation="rbf", learner="poster")
    grid = {
        "rate": np.geomspace(1e-4, 3e-3, max(2, usual * 16 // 1000)).tolist(),
        "momentum": np.linspace(0, 0.7, max(1, usual * 8 // 1000)).tolist(),
    }
    return {
        "exact": exact,
        "compressive": compressive,
        "replays": Sweep(poster, grid),
        "exact-tf32": replace(exact, tf32=True),
        "compressive-tf32": replace(compressive, tf32=True),
        "banks": Sweep(Replay(neurons=usual // 4), {}, repetitions=max(2, usual // 50)),
        "preconditioned": replace(exact, solver="preconditioned"),
        "pruned": replace(exact, solver="pruned", rank=usual // 4),
        **{solver: replace(narrow, solver=solver) for solver in ("pinv", "op", "trop")},
    }


def of_workflow(rig: Rig) -> Finding:
    """Run workflows/susy.py, whose last step is the default fit. Its times include compiling."""
    rows, usual = rig.size.rows, rig.size.neurons
    sizes = f"neurons={usual}", f"rank={usual // 5}", f"replay_neurons={usual * 3 // 5}"
    workflow = workflow_file.load(_WORKFLOW, [f"rows={rows}", *sizes])
    store = rig.stored(rig.gpu, replace(workflow, data=replace(workflow.data, source=SOURCE)))
    tree, faults = xr.open_datatree(store, engine="zarr"), []
    figures: dict[str, object] = {"rows": rows}
    for step in workflow.steps:
        figures[step], wrong = _measured(tree[step].to_dataset(), rig.size)
        faults += [f"{step}: {fault}" for fault in wrong]
    return Finding(figures, faults)


def of_step(name: str, rig: Rig) -> Finding:
    """Time a step. One that has a goal first runs on a few rows, to compile its kernels."""
    size, missed = rig.size, []
    if name in GOAL_SECONDS and size.compared_rows < size.rows:
        rig.result(rig.gpu, size.compared_rows, steps(replace(size, rows=size.compared_rows))[name])
    result = rig.result(rig.gpu, rows := size.rows // _FEWER.get(name, 1), steps(size)[name])
    figures, faults = _measured(result, size)
    if figures["seconds"] > GOAL_SECONDS.get(name, np.inf):
        missed.append(f"the goal is {GOAL_SECONDS[name]} s")
    if name == "exact":
        operations = float(result["train_rows"]) * size.neurons**2
        rate = operations / float(result["stage_seconds"].sel(stage="gram"))
        share = rate / rig.on_card(card.product_rate, 8 * size.neurons)
        figures["share of cuBLAS"] = share
        missed += [f"the Gram pass's goal is {_GRAM_GOAL} of cuBLAS"] * (share < _GRAM_GOAL)
    return Finding({"rows": rows, **figures}, faults, missed if size == FULL else [])


def of_evaluation(rig: Rig) -> Finding:
    """Time the command on a Parquet file, with its ingest."""
    size = rig.size
    step = Fit(neurons=size.neurons, weights="gaussian", solver="exact", grids=16)
    store = rig.stored(rig.gpu, Workflow(Data(SOURCE, rows=size.compared_rows), {"step": step}))
    data, started = rig.parquet(size.rows // _FEWER["evaluation"]), time.perf_counter()
    summary = rig.evaluated(rig.gpu, store, data)
    auc, seconds = summary["models"][0]["auc"], time.perf_counter() - started
    figures = {"rows": summary["rows"], "seconds": seconds, "auc": auc}
    return Finding(figures, _too_low("auc", auc, size))


def _measured(result: xr.Dataset, size: Size) -> tuple[dict[str, Any], list[str]]:
    """Give a step's time, its score and the seconds of each pass. Of a sweep, the best score."""
    name = next(name for name in _LEAST if name in result)
    score, passes = float(result[name].max()), result["stage_seconds"].to_series().round(2)
    figures = {"seconds": float(result["seconds"]), name: score, "passes": passes.to_dict()}
    return figures, _too_low(name, score, size)


def _too_low(name: str, score: float, size: Size) -> list[str]:
    least = _LEAST[name] if size == FULL else 0
    return [] if score >= least else [f"{name} is not {least} or more"]
