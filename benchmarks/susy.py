"""workflows/susy.py on synthetic rows, against this machine's matrix-product rate. Linux only.

python -m benchmarks.susy [--rows N] [--workers N]
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from distributed import Client

from pipeline import run_workflow
from pipeline.cli import workflow_file
from pipeline.cluster.launch import Cluster
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source

_WORKFLOW = Path(__file__).parents[1] / "workflows" / "susy.py"


def product_rate(seconds: float = 4) -> float:
    """Float32 operations a second, in products of 2,048 × 2,048 matrices."""
    a, b, out = np.random.default_rng(0).random((3, 2048, 2048), np.float32)
    np.matmul(a, b, out=out)
    products, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        np.matmul(a, b, out=out)
        products += 1
    return products * 2 * 2048**3 / elapsed


def machine_rate(client: Client) -> float:
    """With every worker busy at once, as in a pass."""
    return float(sum(client.run(product_rate).values()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    workflow = workflow_file.load(_WORKFLOW, [f"rows={options.rows}"])
    workflow = replace(workflow, data=replace(workflow.data, source="susy-synthetic"))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "result.zarr")
        Source.of(workflow.data, Places(Path(folder))).loaded()
        with Cluster("cpu", workers=options.workers).connected() as client:
            before = machine_rate(client)
            result = run_workflow(workflow, client, out, cache_dir=folder)
            steps, peak = result["steps"], max(result["peak_memory"].values())
            after = machine_rate(client)
        exact = xr.open_datatree(out, engine="zarr")["exact"]
        gram_seconds = float(exact["stage_seconds"].sel(stage="gram"))

    gram = steps["exact"]["train_rows"] * exact["model/dense"].sizes["neuron"] ** 2 / gram_seconds
    share = gram / ((before + after) / 2)
    speed = options.rows / steps["replay"]["seconds"]
    print(f"{options.rows:,} synthetic rows, {options.workers} workers")
    print(f"matrix product: {before / 1e9:.0f} GFLOP/s before the run, {after / 1e9:.0f} after it")
    print(f"Gram pass: {gram / 1e9:.0f} GFLOP/s, {gram_seconds:.1f} s")
    for name, step in steps.items():
        auc = f", AUC {step['auc']:.4f}" if "auc" in step else ""
        print(f"{name}: {step['seconds']:.1f} s, accuracy {step['accuracy']:.4f}{auc}")
    goals = {
        f"largest worker: {peak / 2**20:.0f} MiB (goal: 1,024 or less)": peak <= 2**30,
        f"Gram pass: {share:.0%} of the matrix-product rate (goal: 60%)": share >= 0.6,
        f"replay: {speed:,.0f} rows a second (goal: 500,000)": speed >= 500_000,
    }
    for goal, met in goals.items():
        print("met   " if met else "MISSED", goal)
    return 0 if all(goals.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
