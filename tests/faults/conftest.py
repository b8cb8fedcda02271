import pytest

from benchmarks import stores
from pipeline.cluster import saving
from pipeline.cluster.workers import Workers
from pipeline.data.sources.source import Places
from pipeline.jobs.attempt import Attempt


@pytest.fixture
def attempt(client, tmp_path, monkeypatch):
    """Run a workflow into the store of this name, saving all the time, and open the store."""
    monkeypatch.setattr(saving, "_TICK_SECONDS", 0.005)
    monkeypatch.setattr(saving, "_SHARE", 1)

    def attempt(workflow, name, overwrite=False, on=client):
        places, out = Places(tmp_path / f"{name}-cache"), tmp_path / f"{name}.zarr"
        with Workers(on, places.cache) as workers:
            Attempt(workflow, places, workers, out, overwrite, save_every=0).run()
        return stores.opened(out)

    return attempt
