from pipeline import run_workflow
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.jobs.attempt import Attempt
from pipeline.system import storage


def ran(workflow, out, on=None, cache="cache", data_dir=None):
    """Run a workflow on a client's cluster or else in this process, and give its summary."""
    if on:
        return run_workflow(workflow, on, out, cache_dir=cache, data_dir=data_dir, offline=True)
    places = Places.named(cache, data_dir, True, None)
    with Workers(None, places.cache) as workers:
        return Attempt(workflow, places, workers, storage.place(out)).run()
