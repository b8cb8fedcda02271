"""Measure how well the default fit predicts the rows that come next, against LightGBM.

    python -m benchmarks.forecasts --tables DIR

DIR has Parquet files that are sorted by their first column, a date, and have the target last. Each
is fitted up to 60% and to 80% of its rows, and its next fifth is predicted from the store. An error
is the RMSE over the deviation of the predicted rows. The exit status is 1 if a goal is missed.
"""

import argparse
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline import Data, Fit, StoredModel, Workflow
from pipeline.cluster.workers import Workers
from pipeline.data.sources.places import Places
from pipeline.jobs.attempt import Attempt

CUTS, LEVEL = (60, 80), 0.9
PARTS = ("errors", "seconds", "lags")
# These hourly tables are also predicted a day ahead, from their targets so many days before.
LAGGED, LAG_DAYS = ("bike", "traffic"), (1, 2, 7)


@dataclass(frozen=True)
class ForecastCase:
    """These are a table's rows up to a cut, and the fifth of its rows that follows."""

    past: pd.DataFrame
    future: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, percent: int) -> "ForecastCase":
        start, stop = (len(table) * each // 100 for each in (percent, percent + 20))
        return cls(table[:start], table[start:stop])

    def error(self, predictions: Any) -> float:
        truth = self.future.iloc[:, -1].to_numpy()
        return float(np.sqrt(np.mean((truth - predictions) ** 2)) / truth.std())

    def fitted(self, folder: Path, time: str = "auto", **step: Any) -> tuple[StoredModel, float]:
        """Fit as the command does. Gives the model, and the step's seconds."""
        self.past.to_parquet(file := folder / "past.parquet", index=False)
        workflow = Workflow(
            Data(file, target=self.past.columns[-1], time=time), {"fit": Fit(**step)}
        )
        places, store = Places.named(folder / "cache", None, True, None), folder / "fit.zarr"
        with Workers(None, places.cache) as workers:
            summary = Attempt(workflow, places, workers, store, overwrite=True).run()
        return StoredModel(store), summary["steps"]["fit"]["seconds"]

    def lightgbm_error(self, lag_days: tuple[int, ...] = ()) -> float:
        """LightGBM gets the time, hour, weekday and day of the year, and any lags, as inputs."""
        import lightgbm

        x = pd.concat([self.past, self.future], ignore_index=True)
        y, when = x.pop(x.columns[-1]), x.pop(x.columns[0])
        x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
        x["time"] = (when - when[0]).dt.total_seconds()
        for part in ("hour", "day_of_week", "day_of_year"):
            x[f"time_{part}"] = getattr(when.dt, part)
        for days in lag_days:
            x[f"lag_{days}"] = y.set_axis(when).reindex(when - pd.Timedelta(days=days)).to_numpy()
        rows, model = len(self.past), lightgbm.LGBMRegressor(n_jobs=2, verbose=-1)
        return self.error(model.fit(x[:rows], y[:rows]).predict(x[rows:]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--tables", type=Path, required=True, metavar="DIR")
    add("--only", nargs="+", metavar="NAME", help="default: every table")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    add("--cuts", nargs="+", type=int, default=CUTS, metavar="PERCENT", help="default: 60 80")
    options = parser.parse_args()
    files = {file.stem: file for file in sorted(options.tables.glob("*.parquet"))}
    if not files or set(options.only or ()) - set(files):
        parser.error(f"Give --tables a folder of Parquet files, and --only some of: {[*files]}.")
    if not all(0 < cut <= 80 for cut in options.cuts):
        parser.error("A cut must leave a fifth of the rows. Give --cuts from 1 to 80.")
    warnings.filterwarnings("ignore", "New to the model")
    found: dict[tuple[str, int], dict[str, float]] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only or files:
            table = pd.read_parquet(files[name])
            if "seconds" in options.parts and not found:  # the first fit also loads compiled loops
                ForecastCase.of(table[:2000], 80).fitted(Path(scratch))
            for cut in options.cuts:
                found[name, cut] = dict(_measured(name, table, cut, options.parts, Path(scratch)))
    figures = pd.DataFrame.from_dict(found, orient="index")
    print(figures.round(3).to_string(na_rep=""))
    goals = list(_goals(figures))
    for goal, value, least, most in goals:
        verdict = "met" if least <= value <= most else "MISSED"
        print(f"{goal}: {value:.3f}, against {least:g} to {most:g}: {verdict}")
    return int(not all(least <= value <= most for _, value, least, most in goals))


def _measured(
    name: str, table: pd.DataFrame, cut: int, parts: list[str], folder: Path
) -> Iterator[tuple[str, float]]:
    case = ForecastCase.of(table, cut)
    if {"errors", "seconds"} & set(parts):
        model, seconds = case.fitted(folder)
    if "errors" in parts:
        inputs, truth = case.future.iloc[:, :-1], case.future.iloc[:, -1]
        lower, upper = model.predict_interval(inputs, LEVEL)
        yield "ours", case.error(model.predict(inputs))
        yield "LightGBM", case.lightgbm_error()
        yield "mean", case.error(case.past.iloc[:, -1].mean())
        yield "coverage", truth.between(lower, upper).mean()
        yield "width", np.mean(upper - lower) / truth.std()
    if "seconds" in parts:
        yield "seconds", seconds
        yield "without time", case.fitted(folder, time="none")[1]
    if "lags" in parts and name in LAGGED:
        case = ForecastCase.of(table.drop_duplicates(table.columns[0]), cut)
        model, _ = case.fitted(folder, lags=[f"{days}d" for days in LAG_DAYS], horizon="1d")
        # The rows keep their targets, of which each prediction sees those a day old or more.
        yield "ours, lags", case.error(model.predict(case.future))
        yield "LightGBM, lags", case.lightgbm_error(LAG_DAYS)


def _goals(figures: pd.DataFrame) -> Iterator[tuple[str, float, float, float]]:
    """Yield each goal that was measured: its words, its value, and the least and most allowed."""
    if "ours" in figures:
        ratios = figures["ours"] / figures["LightGBM"]
        yield "Error over LightGBM's, geometric mean", _geometric_mean(ratios), 0, 0.9
        yield "The worst case", ratios.max(), 0, 1.25
        yield "Error over the mean's, at worst", (figures["ours"] / figures["mean"]).max(), 0, 1.1
        yield "Mean coverage", figures["coverage"].mean(), 0.85, 0.95
        yield "Lowest coverage", figures["coverage"].min(), 0.7, 1
    if "ours, lags" in figures:
        ratios = figures["ours, lags"] / figures["LightGBM, lags"]
        yield "With lags, error over LightGBM's, geometric mean", _geometric_mean(ratios), 0, 0.97
    if "seconds" in figures:
        ratios = figures["seconds"] / figures["without time"]
        yield "Seconds over those without time, geometric mean", _geometric_mean(ratios), 0, 3


def _geometric_mean(ratios: pd.Series) -> float:
    return float(np.exp(np.log(ratios).mean()))


if __name__ == "__main__":
    sys.exit(main())
