"""The tests that need a GPU, then one card's speed on synthetic SUSY rows.

python -m benchmarks.gpu [--rows N] [--no-tests]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr
from distributed import Client

from pipeline import Data, Fit, Replay, Sweep, Workflow, run_workflow
from pipeline.cluster.hardware import hardware, local_gpus
from pipeline.cluster.launch import Cluster
from pipeline.cluster.link import Link
from pipeline.numerics import gpu
from pipeline.numerics.arrays import library

_ROOT = Path(__file__).parents[1]
# Seconds on an H100, for 5,000,000 rows.
_GOALS = {"exact": 1.5, "compressive": 5, "replays": 10}
_GRAM_GOAL = 0.6


def steps(rows: int) -> dict[str, Fit | Sweep]:
    exact = Fit(neurons=1000, weights="ternary", solver="exact", test_rows=rows // 10)
    compressive = replace(exact, neurons=8000, solver="compressive", rank=400)
    replay = Replay(inputs=range(1, 9), neurons=600, activation="rbf", learner="poster")
    grid = {
        "rate": np.geomspace(1e-4, 3e-3, 16).tolist(),
        "momentum": np.linspace(0, 0.7, 8).tolist(),
    }
    return {
        "default": Fit(test_rows=rows // 10),
        "exact": exact,
        "exact_tf32": replace(exact, tf32=True),
        "compressive": compressive,
        "compressive_tf32": replace(compressive, tf32=True),
        "replays": Sweep(replay, grid),
    }


def product_rate(size: int = 8192, seconds: float = 2) -> float:
    """Float32 operations a second from cuBLAS, without TF32."""
    a, b = library(True).asarray(np.random.default_rng(0).random((2, size, size), np.float32))

    def multiply() -> None:
        _ = a @ b
        gpu.wait()

    multiply()
    products, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < seconds:
        multiply()
        products += 1
    return products * 2 * size**3 / elapsed


def warm_result(client: Client, data: Data, step: Fit | Sweep, folder: Path) -> xr.Dataset:
    """Of a second run. A job ends by releasing its blocks, so they are read and sent up again."""
    out = folder / "result.zarr"
    for _ in range(2):
        run_workflow(Workflow(data, {"step": step}), client, out, overwrite=True, cache_dir=folder)
    return xr.open_datatree(out, engine="zarr")["step"].to_dataset().load()


def report(results: dict[str, xr.Dataset], rate: float) -> bool:
    """Prints the table, and returns whether every goal is met."""
    print(f"{'step':18}{'seconds':>9}{'goal':>7}{'accuracy':>10}  seconds by pass")
    missed = []
    for name, result in results.items():
        seconds, stages = float(result["seconds"]), result["stage_seconds"].to_series()
        by_pass = ", ".join(f"{stage} {taken:.2f}" for stage, taken in stages.items())
        accuracy = float(result["accuracy"].max())  # of the replays, the best
        print(f"{name:18}{seconds:9.2f}{_GOALS.get(name, ''):>7}{accuracy:10.5f}  {by_pass}")
        missed += [name] * (seconds > _GOALS.get(name, np.inf))
    exact = results["exact"]
    operations = float(exact["train_rows"]) * exact.sizes["neuron"] ** 2
    share = operations / float(exact["stage_seconds"].sel(stage="gram")) / rate
    print(f"Gram pass: {share:.0%} of cuBLAS's {rate / 1e12:.1f} TFLOP/s (goal: {_GRAM_GOAL:.0%})")
    missed += ["Gram pass"] * (share < _GRAM_GOAL)
    print("Missed:", ", ".join(missed) or "nothing")
    return not missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--no-tests", action="store_true")
    options = parser.parse_args()
    count, obstacle = local_gpus()
    if not count:
        parser.error(obstacle)
    pytest = [sys.executable, "-m", "pytest", "-m", "gpu", "--numprocesses=0"]
    failed = not options.no_tests and subprocess.run(pytest, cwd=_ROOT).returncode != 0
    data = Data("susy-synthetic", rows=options.rows)
    with tempfile.TemporaryDirectory() as folder, Cluster("cuda", workers=1).connected() as client:
        (rate,), (machine,) = client.run(product_rate).values(), hardware(Link(client))
        results = {
            name: warm_result(client, data, step, Path(folder))
            for name, step in steps(options.rows).items()
        }
    print(f"{machine['gpu']}, CuPy {machine['cupy']}, {options.rows:,} synthetic rows")
    met = report(results, rate)
    print("GPU tests:", "not run" if options.no_tests else "FAILED" if failed else "passed")
    return 0 if met and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
