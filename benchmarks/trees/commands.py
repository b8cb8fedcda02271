"""Measure the fit command as a user runs it: on a small table, and on many rows."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.measure import Measurement
from benchmarks.trees.cases import SYNTHETIC, Case
from benchmarks.trees.contenders import NORMAL
from pipeline import StoredModel
from pipeline.data.sources import collisions

_FIT = "-m", "pipeline.run", "fit", "--offline", "--out", "fit.zarr"
_LIGHTGBM_SCRIPT = """
import sys, lightgbm, pandas
x = pandas.read_parquet(sys.argv[1])
y = x.pop(x.columns[-1])
lightgbm.LGBMRegressor(n_jobs=2, verbose=-1).fit(x, y).booster_.save_model("model.txt")
"""
_REPEATS, _NEW_ROWS = 5, 500_000


def start_to_finish(who: str, file: Path) -> Measurement:
    """Time the whole process, with nothing ingested. The file has a regression on numbers."""
    ours = *_FIT, "--cache-dir", "cache", "--data"
    seconds = []
    for _ in range(_REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            _python(folder, *(ours if who == NORMAL else ("-c", _LIGHTGBM_SCRIPT)), file)
            seconds.append(time.perf_counter() - started)
    return Measurement(min(seconds), details={"all_seconds": seconds})


def on_two_workers(rows: int, cache: object) -> Measurement:
    """Time the step, without ingest. Fits of every size are tested on the same new rows."""
    data = "--data", SYNTHETIC, "--set", f"rows={rows}", "--cache-dir", cache
    new = collisions.block(np.arange(_NEW_ROWS), np.random.default_rng(0))
    x = pd.DataFrame(new, columns=[column.name for column in collisions.COLUMNS])
    with tempfile.TemporaryDirectory() as folder:
        printed = _python(folder, *_FIT, *data, "--workers", 2, "--memory-limit", "1GiB", "--json")
        error = Case(x, x.pop("signal"), 2).error(StoredModel(Path(folder, "fit.zarr")))
    summary = json.loads(printed)
    figures = summary["steps"]["fit"]
    return Measurement(figures["seconds"], error, figures, 0, summary["peak_memory"]["fit"])


def _python(folder: str, *arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout
