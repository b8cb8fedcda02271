"""Compare the time that ingest takes for each cell of a table and of one ten times as wide.

    python -m benchmarks.wide --columns 2000 --rows 1200

The tables are synthetic, and the time is this process's CPU time.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from pipeline import Data
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source

_WRITERS = {"csv": pyarrow.csv.write_csv, "parquet": pyarrow.parquet.write_table}


def seconds_for_a_cell(kind: str, rows: int, columns: int) -> float:
    numbers = np.random.default_rng(0).standard_normal((columns, rows)).round(4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{kind}")
        _WRITERS[kind](pa.table(list(numbers), [f"x{i}" for i in range(columns)]), path)
        source = Source.of(Data(str(path)), Places(Path(folder, "cache")))
        start = time.process_time()
        source.loaded()
        return (time.process_time() - start) / (rows * columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, default=2000, help="of the narrower table")
    parser.add_argument("--rows", type=int, default=1200)
    given = parser.parse_args()
    for kind in _WRITERS:
        seconds_for_a_cell(kind, 10, 10)  # the first ingest pays for imports
        narrow, wide = (seconds_for_a_cell(kind, given.rows, given.columns * n) for n in (1, 10))
        print(
            f"{kind}: {narrow * 1e9:.0f} and {wide * 1e9:.0f} ns a cell, ratio {wide / narrow:.2f}"
        )


if __name__ == "__main__":
    main()
