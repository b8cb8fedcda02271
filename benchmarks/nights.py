"""Measure four nights with `start_from` against one fit of all their rows.

    python -m benchmarks.nights --tables DIR [DIR ...]

Each DIR has Parquet files with the target last. A table's last fifth is predicted from the stores.
Of the rows before it, a first fit learns 60%, and four nights learn the rest in equal parts, in the
file's order. An error is 1 - AUC for two classes, and the RMSE over the deviation for values. A
time is the step's. The exit status is 1 if a goal is missed.
"""

import argparse
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.trees.cases import Case
from pipeline import Data, Fit, StoredModel, Workflow
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.jobs.attempt import Attempt

NIGHTS, MOST_ERROR, MOST_TIME = 4, 1.03, 1 / 3


@dataclass(frozen=True)
class Job:
    """A job fits parts of one table into one store, as the command does."""

    training: Case
    test: Case
    folder: Path

    def fitted(self, start: int, stop: int) -> float:
        """Learn these rows, after those before them, and give the step's seconds."""
        rows, store = self.training.part(slice(start, stop)), self.folder / "fit.zarr"
        rows.x.assign(target=rows.y).to_parquet(file := self.folder / "rows.parquet", index=False)
        task = "classification" if rows.classes else "regression"
        step = Fit(start_from=store if start else None)
        workflow = Workflow(Data(file, target="target", task=task), {"fit": step})
        places = Places.named(self.folder / "cache", None, True, None)
        with Workers(None, places.cache) as workers:
            summary = Attempt(workflow, places, workers, store, overwrite=True).run()
        return float(summary["steps"]["fit"]["seconds"])

    def error(self) -> float:
        return self.test.error(StoredModel(self.folder / "fit.zarr"))

    def measured(self, firsts: list[int]) -> dict[int, dict[str, float]]:
        """Give the figures for a first fit of each of these percentages of the rows."""
        rows, found = len(self.training.y), {}
        seconds, error = self.fitted(0, rows), self.error()
        for percent in firsts:
            ends = np.linspace(rows * percent // 100, rows, NIGHTS + 1).astype(int).tolist()
            self.fitted(0, ends[0])
            before = self.error()
            slowest = max(map(self.fitted, ends, ends[1:]))
            found[percent] = {
                "error of all": error,
                "seconds of all": seconds,
                "first fit": before / error,
                "after the nights": self.error() / error,
                "slowest night": slowest / seconds,
            }
        return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--tables", type=Path, nargs="+", required=True, metavar="DIR")
    add("--only", nargs="+", metavar="NAME", help="default: every table")
    add("--first", nargs="+", type=int, default=[60], metavar="PERCENT", help="default: 60")
    options = parser.parse_args()
    files = {f.stem: f for folder in options.tables for f in sorted(folder.glob("*.parquet"))}
    if not files or set(options.only or ()) - set(files):
        parser.error(f"Give --tables folders of Parquet files, and --only some of: {[*files]}.")
    if not all(0 < percent < 100 for percent in options.first):
        parser.error("A first fit must leave rows for the nights. Give --first from 1 to 99.")
    warnings.filterwarnings("ignore", "New to the model")
    found: dict[tuple[int, str], dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only or files:
            job = Job(*_case(files[name]).sides(1), Path(scratch))
            if not found:  # the first steps also load compiled loops
                job.fitted(0, 1000)
                job.fitted(1000, 1200)
            found |= {(first, name): own for first, own in job.measured(options.first).items()}
    figures = pd.DataFrame.from_dict(found, orient="index").sort_index(
        level=0, sort_remaining=False
    )
    print(figures.round(4).to_string())
    goals = pd.Series({"after the nights": MOST_ERROR, "slowest night": MOST_TIME})
    for first, own in figures[goals.index].groupby(level=0):
        for figure, most in goals.items():
            mean, missed = np.exp(np.log(own[figure]).mean()), own[own[figure] > most].index
            verdict = f"MISSED on {', '.join(missed.get_level_values(1))}" if len(missed) else "met"
            print(
                f"From {first}%, {figure}: geometric mean {mean:.3f}, against {most:.3g}: {verdict}"
            )
    return int((figures[goals.index] > goals).any(axis=None))


def _case(file: Path) -> Case:
    """Read a table, and leave its dates and its text as they are."""
    x = pd.read_parquet(file)
    if pd.api.types.is_numeric_dtype(y := x.pop(x.columns[-1])):
        return Case(x, y, 0)
    return Case.of_classes(x, y)


if __name__ == "__main__":
    sys.exit(main())
