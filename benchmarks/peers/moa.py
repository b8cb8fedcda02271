"""MOA's ensembles, run by Java from the jar in the capymoa package."""

import csv
import subprocess
import time
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from benchmarks.peers.measure import Measurement
from pipeline.data.table import Table

BAGGING = "Leveraging Bagging"
# Each has ten trees and one thread. That is the first's default, and a tenth of the second's trees.
ENSEMBLES = {
    BAGGING: "meta.LeveragingBag",
    "adaptive random forest": "meta.AdaptiveRandomForest -s 10",
}


def write_arff(table: Table, rows: int, path: Path) -> None:
    """The class is last. It, text and 0/1 columns are nominal, as in MOA's own files."""
    values = np.array(table.read(range(rows)), float)
    with path.open("w") as file:
        print("@relation stream", file=file)
        for column, own in zip(table.columns, values.T, strict=True):
            kind = "numeric"
            if column.text or len(column.levels or ()) == 2 or column is table.columns[-1]:
                own[:] = np.unique(own, return_inverse=True)[1]
                kind = "{" + ",".join(map(str, range(len(column.levels or ())))) + "}"
            print("@attribute", column.name, kind, file=file)
        print("@data", file=file)
        np.savetxt(file, values, "%.9g", ",")


def replay(ensemble: str, arff: Path, delay: int = 0) -> Measurement:
    """The label of row i arrives just before row i + delay, as it does for us.

    Our time has no ingest in it, so the time of a learner that does nothing is taken off: that of
    starting Java and parsing the file.
    """
    idle, _ = _prequential("functions.NoChange", arff, delay)
    seconds, accuracy = _prequential(ENSEMBLES[ensemble], arff, delay)
    return Measurement(seconds - idle, 1 - accuracy, {"start_and_parse_seconds": idle})


def _prequential(learner: str, arff: Path, delay: int) -> tuple[float, float]:
    """Seconds, and the accuracy over all rows. A delay leaves out those before any label."""
    jar = str(distribution("capymoa").locate_file("capymoa/jar/moa.jar"))
    order = f"EvaluatePrequentialDelayed -k {delay} -p {delay}" if delay else "EvaluatePrequential"
    task = (
        f"{order} -l ({learner}) -s (ArffFileStream -f {arff.name}) "
        "-e BasicClassificationPerformanceEvaluator -f 1000000000 -q 1000000000"
    )
    command = ["java", "-Xmx4g", "-XX:+UseParallelGC", "-cp", jar, "moa.DoTask", task]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=arff.parent, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - started
    *_, last = csv.DictReader(done.stdout.strip().splitlines())
    return seconds, float(last["classifications correct (percent)"]) / 100
