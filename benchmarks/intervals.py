"""Measure the default fit's 90% intervals on real tables, and the time to predict one row.

    python -m benchmarks.intervals --data-dir DIR

DIR/tables has Parquet files whose last column is the target. Each is tested on its last fifth.
The exit status is 1 if a goal is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
import pandas as pd

from pipeline import StoredModel

LEVEL, COVERED = 0.9, (0.88, 0.92)
# On this table, intervals must have at most this share of the width of those of one width.
VARIED, NARROWER = "diamonds", 0.75


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("PIPELINE_DATA_DIR"))
    parser.add_argument("--tables", nargs="+", metavar="NAME", help="default: all with values")
    options = parser.parse_args()
    if not options.data_dir or not (files := sorted(options.data_dir.glob("tables/*.parquet"))):
        parser.error("Give --data-dir a folder that has tables/*.parquet.")
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            file.stem: measured(file.resolve(), Path(scratch))
            for file in files
            if file.stem in (options.tables or [file.stem])
            and pd.api.types.is_numeric_dtype(pd.read_parquet(file).iloc[:, -1])
        }
    figures = pd.DataFrame(found).T
    print(figures.round(3).to_string())
    goals = {"Coverage is from 88 to 92%": figures["coverage"].between(*COVERED).all()}
    if VARIED in found:
        goals[f"A quarter narrower on {VARIED}"] = found[VARIED]["width / even"] <= NARROWER
    for goal, met in goals.items():
        print(f"{goal}: {'met' if met else 'MISSED'}")
    return int(not all(goals.values()))


def measured(file: Path, scratch: Path) -> dict[str, float]:
    """Fit one table. Intervals of one width get the least width that covers 90% of its test."""
    table = pd.read_parquet(file)
    test = table[len(table) * 4 // 5 :]
    store = _fitted(file, len(test), scratch)
    model, truth = StoredModel(store), test.iloc[:, -1].to_numpy()
    lower, upper = model.predict_interval(test, LEVEL)
    even = 2 * np.quantile(abs(truth - model.predict(test)), LEVEL)
    return {
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "width / even": np.mean(upper - lower) / even,
        "one row, ms": _milliseconds(model, table),
    }


def _fitted(file: Path, test_rows: int, folder: Path) -> Path:
    store, settings = folder / f"{file.stem}.zarr", ["task=regression", f"test_rows={test_rows}"]
    places = ["--data", str(file), "--out", str(store), "--cache-dir", str(folder / "cache")]
    command = [sys.executable, "-m", "pipeline.run", "fit", "--offline", *places]
    done = subprocess.run([*command, "--set", *settings], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return store


def _milliseconds(model: StoredModel, table: pd.DataFrame) -> float:
    """Give the median time to predict one row of a data frame."""
    rows = [table.iloc[[-1 - i], :-1] for i in range(300)]
    return 1000 * float(np.median([timeit(partial(model.predict, row), number=1) for row in rows]))


if __name__ == "__main__":
    sys.exit(main())
