"""Our side is one step for each case, all on a cluster that starts once."""

import math
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.measure import Measurement
from pipeline import Data, Fit, Workflow
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.jobs.attempt import Attempt


@dataclass
class DefaultFit:
    workers: Workers
    places: Places
    store: Path
    warm: bool = False

    def run(self, data: Data, step: Fit) -> Measurement:
        """Give the step's own seconds, which leave out ingest and compiling, and its test error."""
        if not self.warm:  # a worker's first fit also imports modules and loads compiled loops
            self._step(Data("susy-synthetic", rows=1000), Fit(neurons=30, grids=8))
            self.warm = True
        return self._step(data, step)

    def _step(self, data: Data, step: Fit) -> Measurement:
        Source.of(data, self.places).loaded()  # here, so that ingest adds nothing to a worker
        workflow = Workflow(data, {"fit": step})
        summary = Attempt(workflow, self.places, self.workers, self.store, overwrite=True).run()
        figures = summary["steps"]["fit"]
        if "r2" in figures:
            error = math.sqrt(1 - figures["r2"])
        else:
            error = 1 - figures["auc" if "auc" in figures else "accuracy"]
        peak = summary["peak_memory"]["fit"]
        return Measurement(figures["seconds"], error, figures, largest_worker=peak)
