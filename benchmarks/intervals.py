"""Measure the default fit's 90% intervals on real tables, and the time to predict one row.

    python -m benchmarks.intervals --data-dir DIR [--released PYTHON]

DIR/tables has Parquet files whose last column is the target. Each is tested on its last fifth.
PYTHON is an interpreter in which commit c894cb9 is installed. Exits with 1 if a goal is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline import StoredModel

LEVEL, COVERED = 0.9, (0.88, 0.92)
# On this table, intervals must have at most this share of the width of those of one width.
VARIED, NARROWER = "diamonds", 0.75
FASTER = 5
# It runs under either release, and prints the median seconds to predict one row of a data frame.
_TIMING = """
import statistics, sys, time
import pandas as pd
from pipeline import StoredModel
model, table, seconds = StoredModel(sys.argv[1]), pd.read_parquet(sys.argv[2]), []
for row in [table.iloc[[-1 - i], :-1] for i in range(300)]:
    started = time.perf_counter()
    model.predict(row)
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds))
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-dir", type=Path, default=os.environ.get("PIPELINE_DATA_DIR"))
    parser.add_argument("--released", metavar="PYTHON", help="to compare one row's time with")
    parser.add_argument("--tables", nargs="+", metavar="NAME", help="default: all with values")
    options = parser.parse_args()
    if not options.data_dir or not (files := sorted(options.data_dir.glob("tables/*.parquet"))):
        parser.error("Give --data-dir a folder that has tables/*.parquet.")
    with tempfile.TemporaryDirectory() as scratch:
        found = {
            file.stem: measured(file.resolve(), Path(scratch), options.released)
            for file in files
            if file.stem in (options.tables or [file.stem])
            and pd.api.types.is_numeric_dtype(pd.read_parquet(file).iloc[:, -1])
        }
    figures = pd.DataFrame(found).T
    print(figures.round(3).to_string())
    goals = {"Coverage is from 88 to 92%": figures["coverage"].between(*COVERED).all()}
    if VARIED in found:
        goals[f"A quarter narrower on {VARIED}"] = found[VARIED]["width / even"] <= NARROWER
    if options.released:
        goals[f"One row is {FASTER} times faster"] = (figures["faster"] >= FASTER).all()
    for goal, met in goals.items():
        print(f"{goal}: {'met' if met else 'MISSED'}")
    return int(not all(goals.values()))


def measured(file: Path, scratch: Path, released: str | None) -> dict[str, float]:
    """Fit one table. Intervals of one width get the least width that covers 90% of its test."""
    table = pd.read_parquet(file)
    test = table[len(table) * 4 // 5 :]
    store = _fitted(sys.executable, file, len(test), scratch / "now")
    model, truth = StoredModel(store), test.iloc[:, -1].to_numpy()
    lower, upper = model.predict_interval(test, LEVEL)
    even = 2 * np.quantile(abs(truth - model.predict(test)), LEVEL)
    figures = {
        "coverage": np.mean((lower <= truth) & (truth <= upper)),
        "width / even": np.mean(upper - lower) / even,
        "one row, ms": (now := _milliseconds(sys.executable, store, file)),
    }
    if released:
        then = _milliseconds(released, _fitted(released, file, len(test), scratch / "then"), file)
        figures |= {"at c894cb9, ms": then, "faster": then / now}
    return figures


def _fitted(python: str, file: Path, test_rows: int, folder: Path) -> Path:
    folder.mkdir(exist_ok=True)
    store, settings = folder / f"{file.stem}.zarr", ["task=regression", f"test_rows={test_rows}"]
    places = ["--data", str(file), "--out", str(store), "--cache-dir", str(folder / "cache")]
    _run(python, folder, "-m", "pipeline.run", "fit", "--offline", *places, "--set", *settings)
    return store


def _milliseconds(python: str, store: Path, file: Path) -> float:
    return 1000 * float(_run(python, store.parent, "-c", _TIMING, str(store), str(file)))


def _run(python: str, folder: Path, *arguments: str) -> str:
    """Run outside this checkout, so that each interpreter imports its own release."""
    done = subprocess.run([python, *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


if __name__ == "__main__":
    sys.exit(main())
