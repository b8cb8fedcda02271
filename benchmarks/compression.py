"""Draw each solver's error against its time and its memory, as the layer grows. Linux only.

python -m benchmarks.compression [--scale F] [--out DIR]

Each fit has one core and a process of its own. Like pipeline.run, it reads PIPELINE_DATA_DIR.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from threadpoolctl import threadpool_limits

from benchmarks.peers.measure import Measurement, measured
from pipeline import Data, Fit
from pipeline.data.blocks import Blocks
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.fitting.fit import fits
from pipeline.settings.steps import ROUGH_EXCESS
from pipeline.system.in_process import InProcess
from pipeline.terms.dense.learner import DenseLearner

_LAYER = Fit(weights="ternary", precision="float32", test_fraction=0.2, convergence=ROUGH_EXCESS)
_TABLES = {
    "Covertype, ReLU": (Data("covertype", rows=100_000), replace(_LAYER, activation="relu")),
    "Synthetic SUSY, sigmoid": (Data("susy-synthetic", rows=150_000), _LAYER),
}
_NEURONS = (1000, 2000, 4000, 8000, 16_000, 32_000)
# Each solver's settings, and the most neurons that it is given. More would take minutes.
_SOLVERS = {
    "exact": (partial(replace, solver="exact"), 4000),
    "preconditioned": (partial(replace, solver="preconditioned"), 4000),
    "compressive": (partial(replace, solver="compressive", rank=500), 8000),
    "compressive, refined": (partial(replace, solver="compressive", rank=500, refine=30), 32_000),
}
_COSTS = {"seconds": "seconds of one core", "gigabytes": "peak memory, GB"}


@dataclass(frozen=True)
class FitPoint:
    """One fit. Its error is 1 - AUC for two classes, and 1 - accuracy for more."""

    table: str
    solver: str
    neurons: int
    error: float
    seconds: float
    gigabytes: float
    passes: int

    def is_best_for(self, cost: str, points: Sequence["FitPoint"]) -> bool:
        """Say whether every fit of its table with less error costs more."""
        better = (p for p in points if p.table == self.table and p.error < self.error)
        return all(getattr(other, cost) > getattr(self, cost) for other in better)


def fitted(step: Fit, problem: Problem) -> Measurement:
    """Train and test, without the explanation that a whole step would add."""
    started = time.process_time()
    result = next(fits(InProcess(), [step], Blocks.of(step, problem, None), swept=True))
    seconds, figures = time.process_time() - started, result.figures()
    return Measurement(seconds, 1 - figures.get("auc", figures["accuracy"]), figures)


def measure(places: Places, scale: float) -> Iterator[FitPoint]:
    for table, (data, layer) in _TABLES.items():
        source = Source.of(data, places)
        problem = Problem.posed(source.loaded().table, source.with_defaults(data))
        few = replace(layer, neurons=20, solver="compressive", sketch="sparse", rank=5)
        fitted(few, problem)  # it compiles the loops, which each fit's process then inherits
        DenseLearner.warm_up([few], gpu=False)
        for solver, (solved, most) in _SOLVERS.items():
            for neurons in (round(count * scale) for count in _NEURONS if count <= most):
                fit = measured(partial(fitted, solved(layer, neurons=neurons), problem), "fork")
                costs = fit.seconds, fit.memory / 1e9, fit.details.get("passes", 0)
                yield FitPoint(table, solver, neurons, fit.error or 0, *costs)


def draw(points: Sequence[FitPoint], path: Path) -> None:
    canvas = Figure(figsize=(10, 7), layout="constrained")
    for table, row in zip(_TABLES, canvas.subplots(2, 2, sharey="row"), strict=True):
        for (cost, label), axes in zip(_COSTS.items(), row, strict=True):
            for solver, marker in zip(_SOLVERS, "os^D", strict=True):
                own = [p for p in points if (p.table, p.solver) == (table, solver)]
                places = [(getattr(p, cost), p.error) for p in own]
                [line] = axes.plot(*zip(*places, strict=True), marker=marker, ms=4, label=solver)
                for point, place in zip(own, places, strict=True):
                    words, style = f"{point.neurons / 1000:g}k", {"size": 8, "c": line.get_color()}
                    axes.annotate(words, place, (4, 3), textcoords="offset points", **style)
            axes.set(title=table, xlabel=label, xscale="log" if cost == "seconds" else "linear")
            axes.margins(x=0.08)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
            if cost == "seconds":
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.grid(alpha=0.3, which="both")
        row[0].set(ylabel="test error")
    canvas.axes[0].legend()
    canvas.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the neurons")
    parser.add_argument("--out", type=Path, default=Path("results/compression"), metavar="DIR")
    options, folder, points = parser.parse_args(), os.getenv("PIPELINE_DATA_DIR"), []
    options.out.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        places = Places(Path(scratch), Path(folder).resolve() if folder else None)
        for point in measure(places, options.scale):
            points.append(point)
            (options.out / "points.json").write_text(json.dumps(list(map(asdict, points))))
    draw(points, options.out / "compression.png")
    print("| Table | Solver | Neurons | Error | Seconds | GB | Passes | Best for its |")
    print("| --- " * 8 + "|")
    for p in points:
        best = " and ".join(cost for cost in _COSTS if p.is_best_for(cost, points))
        print(
            f"| {p.table} | {p.solver} | {p.neurons:,} | {p.error:.4f} | {p.seconds:.1f} "
            f"| {p.gigabytes:.2f} | {p.passes or ''} | {best} |"
        )


if __name__ == "__main__":
    main()
