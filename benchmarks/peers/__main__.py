"""Measure us and the peers side by side on two cores.

It needs Linux, Java and 5 GB of disk.

uv run --group peers python -m benchmarks.peers [--only NAME ...] [--scale F] [--out DIR]

Like pipeline.run, it reads PIPELINE_DATA_DIR and PIPELINE_CACHE_DIR. Without the latter, its tables
are removed at the end. The exit status is 1 if a goal is missed.
"""

import argparse
import os
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks.peers import figure
from benchmarks.peers.bench import Bench
from benchmarks.peers.comparisons import COMPARISONS
from benchmarks.peers.measure import take_two_cores
from benchmarks.peers.report import Result, markdown
from pipeline.data.sources.places import Places

_LIBRARIES = ("capymoa", "dask", "hpelm", "lightgbm", "numpy", "pyarrow", "river", "scikit-learn")


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    setting = f"{options.scale:.0%} of the full size, on {take_two_cores()}"
    options.out.mkdir(parents=True, exist_ok=True)
    if any(result.setting != setting for result in _results(options.out).values()):
        parser.error(f"{options.out} has results of another scale or machine. Use another --out.")
    versions = {name: version(name) for name in _LIBRARIES}
    with tempfile.TemporaryDirectory() as scratch:
        cache, data = os.getenv("PIPELINE_CACHE_DIR"), os.getenv("PIPELINE_DATA_DIR")
        places = Places(Path(cache or scratch).resolve(), Path(data).resolve() if data else None)
        for name in options.only:
            bench = Bench(options.scale, places, Path(scratch))
            goals = list(COMPARISONS[name](bench))
            Result(setting, versions, goals, bench.measurements).write(options.out / f"{name}.json")
    results = _results(options.out)
    (options.out / "table.md").write_text(table := markdown(results), "utf-8")
    print(table, end="")
    if "frontier" in results:
        figure.draw(results, options.out / "frontier.png")
    return 0 if all(goal.met for result in results.values() for goal in result.goals) else 1


def _results(out: Path) -> dict[str, Result]:
    paths = {name: out / f"{name}.json" for name in COMPARISONS}
    return {name: Result.read(path) for name, path in paths.items() if path.exists()}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.peers",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, names = parser.add_argument, list(COMPARISONS)
    add("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--scale", type=float, default=1.0, metavar="F", help="the share of the rows, for a trial")
    add(
        "--out",
        type=Path,
        default=Path("results/peers"),
        metavar="DIR",
        help="earlier results here join the table (default: %(default)s)",
    )
    return parser


if __name__ == "__main__":
    sys.exit(main())
