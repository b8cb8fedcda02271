"""The first ingest of a gzipped file in SUSY's format, and pyarrow reading it alone."""

import gzip
import io
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

from benchmarks.peers.measure import Measurement
from pipeline import Data
from pipeline.data.sources import synthetic
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source

_REPEATS = 20


def write_susy(rows: int, path: Path) -> None:
    """The same rows several times over, which is quick to write and no quicker to read."""
    text = io.BytesIO()
    for block in synthetic.blocks("susy-synthetic", rows // _REPEATS):
        np.savetxt(text, block, "%.18e", ",")
    path.write_bytes(gzip.compress(text.getvalue(), 6) * _REPEATS)


def ours(file: Path) -> Measurement:
    """Hashing, parsing, checking and writing, into an empty cache."""
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        started = time.perf_counter()
        table = Source.of(Data(file), Places(Path(folder))).loaded().table
        return Measurement(time.perf_counter() - started, details={"rows": table.rows})


def arrow(file: Path) -> Measurement:
    started = time.perf_counter()
    table = pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(autogenerate_column_names=True))
    return Measurement(time.perf_counter() - started, details={"rows": len(table)})
