"""Our side: one step on a fresh cluster, as a user's run would be."""

from pathlib import Path

import xarray as xr

from benchmarks.peers.measure import Measurement
from benchmarks.susy import machine_rate
from pipeline import Data, Fit, Replay, Workflow
from pipeline.cluster.launch import Cluster
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.jobs.attempt import Attempt


def run(
    data: Data, step: Fit | Replay, places: Places, store: Path, workers: int | None
) -> Measurement:
    """With no number of `workers`, a small job runs in this process, as the command's would."""
    Source.of(data, places).loaded()
    cluster = Cluster("cpu", workers=workers) if workers else None
    with Workers(cluster, places.cache) as started:
        attempt = Attempt(Workflow(data, {"step": step}), places, started, store, overwrite=True)
        figures = attempt.run()["steps"]["step"]
    stored = xr.open_datatree(store, engine="zarr")["step"]
    stages = stored["stage_seconds"].to_series().to_dict()
    error = figures["rmse"] ** 2 if "rmse" in figures else 1 - figures["accuracy"]
    return Measurement(figures["seconds"], error, figures | stored.attrs | {"stages": stages})


def products() -> Measurement:
    """The time of 10¹² float32 operations in matrix products, shared by two workers."""
    with Cluster("cpu", workers=2).connected() as client:
        return Measurement(1e12 / machine_rate(client))
