"""Check the goals of evaluation: drift on real tables, and memory that does not grow with the rows.

    python -m benchmarks.evaluation drift --tables FOLDER
    python -m benchmarks.evaluation memory --rows 10000000

Each Parquet table in the folder is shuffled, and has its target last. The memory is measured on
synthetic files. The status is 1 if a goal is missed.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from benchmarks.peers.measure import Measurement, measured
from pipeline import StoredModel

_MOST_GROWTH = 1.2
_WRITTEN_ROWS, _INPUTS = 100_000, 18
_FEW_ROWS = 1, 10, 100


def command(name: str, folder: Path, *arguments: object) -> Measurement:
    options = [*map(str, arguments), "--offline", "--cache-dir", "cache"]
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", f"pipeline.{name}", *options], cwd=folder, capture_output=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    return Measurement(time.perf_counter() - started)


def fit(folder: Path, data: Path, out: str, *settings: str) -> None:
    cheap = "weights=gaussian", "solver=exact", *settings
    command("run", folder, "fit", "--data", data, "--out", out, "--set", *cheap)


def flagged(model: StoredModel, rows: pd.DataFrame) -> list[str]:
    return [name for name, found in model.evaluate(rows)["drift"].items() if found["flagged"]]


def drift(tables: Path, folder: Path) -> Iterator[bool]:
    """Multiply each column of numbers by 10 in turn, and rename the categories of each other."""
    print("table       false flags  numbers found alone  categories found alone  least score")
    for path in sorted(tables.resolve().glob("*.parquet")):
        table = pd.read_parquet(path)
        test = table[-(len(table) // 5) :]
        task = "regression" if table.dtypes.iloc[-1].kind == "f" else "auto"
        fit(folder, path, path.stem, "neurons=5", "grids=0", f"{task=!s}", f"test_rows={len(test)}")
        model = StoredModel(folder / path.stem)
        false = sum(len(flagged(model, test[:rows])) for rows in (*_FEW_ROWS, len(test)))
        alone: dict[bool, list[bool]] = {True: [], False: []}
        scores = []
        for name in model.inputs:
            numeric = test[name].dtype.kind in "if"
            changed = test[name] * 10 if numeric else test[name] + " new"
            # Averaging over several unknown categories is slow, and no more rows are needed.
            found = model.evaluate(test.assign(**{name: changed})[: None if numeric else 2000])
            moved = [column for column, own in found["drift"].items() if own["flagged"]]
            alone[numeric].append(moved == [name])
            scores.append(found["drift"][name]["score"])
        numbers, categories = (f"{sum(each)} of {len(each)}" for each in alone.values())
        print(f"{path.stem:12}{false:11}{numbers:>21}{categories:>24}{min(scores):13.1f}")
        yield not false and all(alone[True])


def write_synthetic(path: Path, rows: int) -> None:
    names = [*(f"x{i}" for i in range(_INPUTS)), "site", "label"]
    rng, kinds = np.random.default_rng(rows), [*[pa.float32()] * _INPUTS, pa.int64(), pa.bool_()]
    with pyarrow.parquet.ParquetWriter(path, pa.schema(zip(names, kinds, strict=True))) as writer:
        for start in range(0, rows, _WRITTEN_ROWS):
            x = rng.standard_normal((_INPUTS + 1, min(_WRITTEN_ROWS, rows - start)), np.float32)
            sites, labels = rng.integers(20, size=x.shape[1]), x[0] + x[1] * x[2] > x[-1]
            writer.write_table(pa.table([*x[:-1], sites, labels], names))


def memory(rows: int, folder: Path) -> Iterator[bool]:
    """Compare the peaks for a tenth of the rows and for all, summed over the processes."""
    sizes = rows // 10, rows
    for size in (20_000, *sizes):
        write_synthetic(folder / f"{size}.parquet", size)
    fit(folder, folder / "20000.parquet", "grids", "neurons=100", "grids=20")
    fit(folder, folder / "20000.parquet", "dense", "neurons=100", "grids=0")
    cases: dict[str, Sequence[str]] = {
        "one model": ["grids"],
        "two models, --by": ["grids", "dense", "--by", "site"],
    }
    for case, arguments in cases.items():
        evaluate = partial(command, "evaluate", folder, *arguments, "--data")
        few, many = (measured(partial(evaluate, f"{size}.parquet")) for size in sizes)
        for size, each in zip(sizes, (few, many), strict=True):
            print(
                f"{case}, {size:,} synthetic rows: {each.seconds:.1f} s, {each.memory >> 20} MiB "
                f"in all, {each.largest_worker >> 20} MiB in the largest process"
            )
        print(f"{case}: {many.memory / few.memory:.2f} times the memory (goal: {_MOST_GROWTH})")
        yield many.memory <= _MOST_GROWTH * few.memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("goal", choices=["drift", "memory"])
    parser.add_argument("--tables", type=Path, help="for drift: a folder of Parquet tables")
    parser.add_argument("--rows", type=int, default=10_000_000, help="for memory")
    given = parser.parse_args()
    if given.goal == "drift" and not (given.tables and any(given.tables.glob("*.parquet"))):
        parser.error("drift needs --tables, a folder with Parquet files")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        met = list(
            drift(given.tables, folder) if given.goal == "drift" else memory(given.rows, folder)
        )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
