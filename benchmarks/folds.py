"""What five folds of the exact solver cost, in fits, on synthetic tables and this machine's cores.

python -m benchmarks.folds
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from pipeline import Data, Fit, Workflow, run_workflow
from pipeline.cluster.launch import Cluster

_GOAL = 2.0
_REPEATS = 2
_PLAIN = Fit(solver="exact", weights="gaussian")
_CASES = {
    "20,000 rows, 1,000 neurons": (20_000, _PLAIN),
    "200,000 rows, 1,000 neurons": (200_000, _PLAIN),
    "200,000 rows, 1,000 neurons, searched": (200_000, Fit(solver="exact")),
    "1,000,000 rows, 100 neurons": (1_000_000, replace(_PLAIN, neurons=100)),
}


def table(rows: int) -> pd.DataFrame:
    """Make two classes from 18 inputs."""
    x = np.random.default_rng(0).standard_normal((rows, 19))
    label = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 18] > 0
    return pd.DataFrame(x[:, :18]).add_prefix("x").assign(label=label)


def main() -> int:
    ratios = []
    print(f"| Case | One fit, s | That fit with folds=5, s | Ratio (goal: under {_GOAL:g}) |")
    print("| --- | --- | --- | --- |")
    cluster = Cluster("cpu", dashboard="0")
    with tempfile.TemporaryDirectory() as name, cluster.connected() as client:
        for number, (case, (rows, fit)) in enumerate(_CASES.items()):
            file, out = Path(name, f"{rows}.parquet"), Path(name, f"{number}.zarr")
            if not file.exists():
                table(rows).to_parquet(file)
            kinds = {"alone": fit, "folded": replace(fit, folds=5)}
            steps = {f"{kind}{i}": step for i in range(_REPEATS) for kind, step in kinds.items()}
            run_workflow(Workflow(Data(file), steps), client, out, cache_dir=Path(name, "cache"))
            tree = xr.open_datatree(out, engine="zarr")
            alone, folded = (
                min(float(tree[f"{kind}{i}/seconds"]) for i in range(_REPEATS)) for kind in kinds
            )
            ratios.append(folded / alone)
            print(f"| {case} | {alone:.2f} | {folded:.2f} | {ratios[-1]:.2f} |", flush=True)
    return int(max(ratios) >= _GOAL)


if __name__ == "__main__":
    sys.exit(main())
