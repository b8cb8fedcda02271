"""Measure our default fit, LightGBM and CatBoost on the same rows and two cores. It needs Linux.

uv run --group peers python -m benchmarks.trees --tables DIR [--only PART ...] [--results FILE]

DIR holds shuffled Parquet files. Each has its target last, as text if it is a class, and is tested
on its last fifth. The other parts take their data from the catalog, and like pipeline.run they read
PIPELINE_DATA_DIR and PIPELINE_CACHE_DIR. The exit status is 1 if a measured goal is missed.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.peers.measure import measured, take_two_cores
from benchmarks.trees import boosters, verdicts
from benchmarks.trees.cases import OTHERS, PARTS, PEERS, STRONGER, TIMED, Case, Cases
from benchmarks.trees.default_fit import DefaultFit
from benchmarks.trees.results import BUDGETED, OURS, Results
from pipeline.cluster.launch import Cluster
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    tables = {file.stem: file.resolve() for file in sorted(options.tables.glob("*.parquet"))}
    if not tables:
        parser.error(f"{options.tables} has no Parquet files. Give --tables another folder.")
    if unknown := set(options.names or ()) - {*tables, *OTHERS}:
        parser.error(f"No table is {min(unknown)}. Choose from: {', '.join([*tables, *OTHERS])}.")
    setting = f"{options.scale * 100:g}% of the full size, on {take_two_cores()}"
    results = Results(setting, path := options.results)
    if path and path.exists() and (results := Results.read(path)).setting != setting:
        parser.error(f"{path} has results at {results.setting}. Use another --results.")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        cache, data = os.getenv("PIPELINE_CACHE_DIR"), os.getenv("PIPELINE_DATA_DIR")
        places = Places(Path(cache or scratch).resolve(), Path(data).resolve() if data else None)
        maker = Cases(tables, options.scale, places, Path(scratch))
        cases = [case for part in options.only for case in maker.of(part, options.names)]
        for case in cases if options.again else ():
            results.forget(case.name, [*options.contenders, BUDGETED])
        # The peers go first: a cluster takes some CPU time even when idle, and it leaves limits on
        # threads in the environment.
        for case in cases:
            for peer in (peer for peer in case.peers if peer in options.contenders):
                results.add(
                    case.name, peer, partial(measured, partial(boosters.run, peer, case, places))
                )
            if results.of(case.name):
                print(verdicts.line(results, case.name), flush=True)
        with Workers(Cluster("cpu", workers=2), places.cache) as workers:
            fit = DefaultFit(workers, places, Path(scratch, "ours.zarr"))
            for case in cases if OURS in options.contenders else ():
                _measure_ours(fit, case, results)
                print(verdicts.line(results, case.name), flush=True)

    goals = verdicts.judged(results, list(tables))
    print(f"\n{verdicts.markdown(results, goals)}")
    return 0 if all(goal.met for some in goals.values() for goal in some) else 1


def _measure_ours(fit: DefaultFit, case: Case, results: Results) -> None:
    results.add(case.name, OURS, partial(fit.run, case.data, case.step))
    made = results.of(case.name)
    if case.name == TIMED and STRONGER in made and made[OURS].seconds > made[STRONGER].seconds:
        step = replace(case.step, time_budget=made[STRONGER].seconds)
        results.add(case.name, BUDGETED, partial(fit.run, case.data, step))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.trees",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, everyone = parser.add_argument, [OURS, *PEERS]
    add("--tables", type=Path, required=True, metavar="DIR")
    add("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    add("--names", nargs="+", metavar="NAME", help="only these of the parts `tables` and `others`")
    add(
        "--contenders",
        nargs="+",
        choices=everyone,
        default=everyone,
        metavar="WHO",
        help=", ".join(everyone),
    )
    add("--scale", type=float, default=1.0, metavar="F", help="the share of the rows, for a trial")
    add("--results", type=Path, metavar="FILE", help="JSON: add measurements, and reuse its own")
    add("--again", action="store_true", help="measure the chosen contenders anew")
    return parser


if __name__ == "__main__":
    sys.exit(main())
