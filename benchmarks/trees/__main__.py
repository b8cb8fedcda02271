"""Measure our three efforts, LightGBM and CatBoost on the same rows and two cores. It needs Linux.

uv run --group peers python -m benchmarks.trees --tables DIR [--only PART ...] [--results FILE]

DIR holds shuffled Parquet files. Each has its target last, as text if it is a class. The parts:

  tables   every contender's `fit` on each of those files
  large    the same on Covertype and 1,000,000 synthetic rows, without the slowest contenders
  command  the whole command on DIR/california.parquet, against a script that uses LightGBM
  rows     the command on 1,000,000 and 10,000,000 synthetic rows, on two workers of 1 GiB

Like pipeline.run, it reads PIPELINE_DATA_DIR and PIPELINE_CACHE_DIR. The exit status is 1 if a
measured goal is missed.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from benchmarks.peers.measure import Measurement, take_two_cores
from benchmarks.trees import commands, contenders, curves, verdicts
from benchmarks.trees.cases import COVERTYPE, FEWEST_ROWS, MILLION, SYNTHETIC, Case
from benchmarks.trees.contenders import EVERYONE, FORESTS, LIGHTGBM, NORMAL, QUICK
from benchmarks.trees.results import Results
from pipeline import Data
from pipeline.data.sources.places import Places

_PARTS = "tables", "large", "command", "rows"
# The means leave it out: shuffled, it rewards recalling a row's neighbours in time.
_FLATTERING = "elec"
_ON_LARGE = QUICK, NORMAL, *(who for who, trees in FORESTS.items() if trees <= 300)
# A case's name, its contenders, and what measures one of them.
_Contest = tuple[str, Sequence[str], Callable[[str], Measurement]]


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    tables = {file.stem: file.resolve() for file in sorted(options.tables.glob("*.parquet"))}
    if "command" in options.only and "california" not in tables:
        parser.error(f"{options.tables} has no california.parquet. Leave out the part `command`.")
    if unknown := set(options.names or ()) - (known := {*tables, COVERTYPE, SYNTHETIC}):
        parser.error(f"No table is {min(unknown)}. Choose from: {', '.join(sorted(known))}.")
    setting = f"{options.scale * 100:g}% of the full size, on {take_two_cores()}"
    results = Results(setting, path := options.results)
    if path and path.exists() and (results := Results.read(path)).setting != setting:
        parser.error(f"{path} has results at {results.setting}. Use another --results.")
    if path:
        path.parent.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as scratch:
        kept, data = os.getenv("PIPELINE_CACHE_DIR"), os.getenv("PIPELINE_DATA_DIR")
        places = Places(Path(kept or scratch).resolve(), Path(data).resolve() if data else None)
        for case, entered, measure in _contests(options, tables, places):
            for who in entered:
                if who in options.contenders and (options.again or who not in results.of(case)):
                    results.add(case, who, made := measure(who))
                    print(f"{case}, {who}: {verdicts.cell(made)}", flush=True)

    averaged = [name for name in tables if name != _FLATTERING and results.of(name)]
    print(f"\n{verdicts.markdown(results, averaged)}")
    if options.figure:
        curves.draw(results, averaged, options.figure)
    return 0 if all(goal.met for goal in verdicts.goals(results, averaged)) else 1


def _contests(
    options: argparse.Namespace, tables: dict[str, Path], places: Places
) -> Iterator[_Contest]:
    def fits(name: str, entered: Sequence[str], read: Callable[[], Case]) -> Iterator[_Contest]:
        sides = cache(lambda: read().sides(options.scale))
        if name in (options.names or [name]):
            yield name, entered, lambda who: contenders.measure(who, *sides())

    def on_workers(millions: int, _: str) -> Measurement:
        rows = millions * max(FEWEST_ROWS, round(options.scale * MILLION))
        return commands.on_two_workers(rows, places.cache)

    for name, file in tables.items() if "tables" in options.only else ():
        yield from fits(name, EVERYONE, partial(Case.of_file, file))
    for data in (Data(COVERTYPE), Data(SYNTHETIC, rows=MILLION)) * ("large" in options.only):
        yield from fits(str(data.source), _ON_LARGE, partial(Case.of_catalog, data, places))
    if "command" in options.only:
        timed = partial(commands.start_to_finish, file=tables["california"])
        yield verdicts.COMMAND, (NORMAL, LIGHTGBM), timed
    if "rows" in options.only:
        yield verdicts.FEWER_ROWS, [NORMAL], partial(on_workers, 1)
        yield verdicts.MORE_ROWS, [NORMAL], partial(on_workers, 10)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.trees",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add, listed = parser.add_argument, ", ".join(EVERYONE)
    add("--tables", type=Path, required=True, metavar="DIR")
    add("--only", nargs="+", choices=_PARTS, default=_PARTS, metavar="PART")
    add("--names", nargs="+", metavar="NAME", help="only these of the parts `tables` and `large`")
    add("--contenders", nargs="+", choices=EVERYONE, default=EVERYONE, metavar="WHO", help=listed)
    add("--scale", type=float, default=1.0, metavar="F", help="the share of the rows, for a trial")
    add("--results", type=Path, metavar="FILE", help="JSON: add measurements, and reuse its own")
    add("--again", action="store_true", help="measure the chosen contenders anew")
    add("--figure", type=Path, metavar="FILE", help="draw error against time, as PNG or SVG")
    return parser


if __name__ == "__main__":
    sys.exit(main())
