"""Time the contributions to many rows, beside those of LightGBM's `pred_contrib`.

python -m benchmarks.explaining TABLE.parquet ... [--rows 100000]

Both models have their defaults, and learn a table whose last column is the target. The rows to
explain are drawn from it. It needs the `peers` group, and exits with 1 if we take more CPU time.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import lightgbm
import pandas as pd
from threadpoolctl import threadpool_limits

from pipeline import ELMClassifier, ELMRegressor


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def measured(path: Path, count: int) -> tuple[float, float]:
    """Give our seconds and LightGBM's, each on one thread."""
    table = pd.read_parquet(path)
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    x, y = table.iloc[:, :-1], table.iloc[:, -1]
    values = pd.api.types.is_numeric_dtype(y)
    ours = (ELMRegressor if values else ELMClassifier)().fit(x, y)
    peer = lightgbm.LGBMRegressor if values else lightgbm.LGBMClassifier
    theirs = peer(n_jobs=1, verbose=-1).fit(x, y)
    rows = x.sample(count, replace=True, random_state=0)
    with threadpool_limits(1):
        return (
            cpu_seconds(lambda: ours.explain(rows)),
            cpu_seconds(lambda: theirs.predict(rows, pred_contrib=True)),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    options, missed = parser.parse_args(), False
    for path in options.tables:
        ours, theirs = measured(path, options.rows)
        missed |= ours > theirs
        verdict = "MISSED" if ours > theirs else "met"
        print(f"{path.stem}: {ours:.1f} s, and LightGBM {theirs:.1f} s: {verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
