"""Whole commands, from the start of Python to its exit."""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.peers.measure import Measurement
from pipeline.data.sources.source import Places

_FIT = Path(__file__).parents[2] / "workflows" / "fit.py"
_BARE_CLUSTER = """
from distributed import Client, LocalCluster
with LocalCluster(n_workers=2, dashboard_address="127.0.0.1:0") as cluster, Client(cluster):
    pass
"""


def fit(data: str, places: Places, store: Path) -> Measurement:
    """Fit the dense layer alone, so that most of the time is the command's own."""
    options = [f"--data={data}", f"--cache-dir={places.cache}", f"--out={store}", "--overwrite"]
    options += ["--set", "grids=0"]
    seconds, output = _python("-m", "pipeline.run", _FIT, "--cluster=local", "--json", *options)
    figures = json.loads(output)["steps"]["fit"]
    return Measurement(seconds, figures["rmse"] ** 2, figures)


def bare_cluster() -> Measurement:
    """Start and close Dask's default cluster, with its dashboard kept to this machine."""
    seconds, _ = _python("-c", _BARE_CLUSTER)
    return Measurement(seconds)


def _python(*arguments: str | Path) -> tuple[float, bytes]:
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, *arguments])
    return time.perf_counter() - started, output
