"""Where a wide layer with a refined sketch beats a narrower exact one, on real tables.

python -m benchmarks.compression [--scale F]

Each fit has two cores and a cluster of its own. Like pipeline.run, it reads PIPELINE_DATA_DIR.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.peers import ours
from benchmarks.peers.measure import Measurement, measured, take_two_cores
from pipeline import Data, Fit
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source

_SPARSE = Fit(activation="relu", weights="ternary", precision="float32", test_fraction=0.2)
_RADIAL = replace(_SPARSE, activation="rbf", weights="gaussian", gamma=1.0)
_WIDE = 8000


def contenders(layer: Fit, scale: float) -> dict[str, Fit]:
    """All have one kind of neuron. The exact layers are the start of the wide one."""
    exact, rank = replace(layer, solver="exact"), round(500 * scale)
    sketched = replace(layer, solver="compressive", neurons=_WIDE, rank=rank)
    steps = {
        "`exact`": replace(exact, neurons=3000),
        "`exact` in float64": replace(exact, neurons=2500, precision="float64"),
        f"`compressive`, rank {rank}": sketched,
        "The same with `refine=20`": replace(sketched, refine=20),
    }
    return {name: replace(s, neurons=round(s.neurons * scale)) for name, s in steps.items()}


def verdict(found: Measurement, others: list[Measurement]) -> str:
    """Say for what cost no other fit has a lower error."""
    better = [other for other in others if (other.error or 0) < (found.error or 0)]
    quickest = all(other.seconds > found.seconds for other in better)
    smallest = all(other.largest_worker > found.largest_worker for other in better)
    return " and ".join(["time"] * quickest + ["memory"] * smallest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the neurons")
    scale, folder = parser.parse_args().scale, os.getenv("PIPELINE_DATA_DIR")
    tables = {
        "Covertype's first 60,000 rows, ternary ReLU": (Data("covertype", rows=60_000), _SPARSE),
        "Electricity, RBF": (Data("electricity"), _RADIAL),
    }
    print(f"On {take_two_cores()}. The error is on a random fifth of the rows.\n")
    print("| Table | Solver | Neurons | Error | Seconds | Largest worker, GB | Best for its |")
    print("| --- " * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        places = Places(Path(scratch), Path(folder).resolve() if folder else None)
        for table, (data, layer) in tables.items():
            Source.of(data, places).loaded()  # here, so that ingest adds nothing to a fit's memory
            steps, store = contenders(layer, scale), Path(scratch) / "fit.zarr"
            found = [measured(partial(ours.run, data, s, places, store, 2)) for s in steps.values()]
            for (name, step), fit in zip(steps.items(), found, strict=True):
                print(
                    f"| {table} | {name} | {step.neurons:,} | {fit.error:.1%} | {fit.seconds:.1f} "
                    f"| {fit.largest_worker / 1e9:.2f} | {verdict(fit, found)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
