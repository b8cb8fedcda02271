"""Predict new rows with a stored model: python -m pipeline.predict STORE --data PATH --out FILE"""

import argparse
import json
from collections.abc import Sequence

from pipeline.cli import command, flags
from pipeline.system import console


def main(arguments: Sequence[str] | None = None) -> int:
    return command.status(_predict, _parser().parse_args(arguments))


def _predict(options: argparse.Namespace) -> None:
    reading = flags.reading(options)
    with command.importing(options):
        from pipeline.cluster.workers import Workers
        from pipeline.data.sources import source
        from pipeline.evaluating import drift
        from pipeline.evaluating.new_rows import NewRows
        from pipeline.jobs import predictions
        from pipeline.model.predictor import Predictor
        from pipeline.store import models
        from pipeline.system import storage

    places, out = flags.places(options), storage.place(options.out)
    with Workers(flags.cluster(options), places.cache) as workers:
        step, record = models.read(storage.place(options.store), options.step)
        predictor = Predictor.of(record)
        if options.interval is not None:
            predictor.check_interval(options.interval)
        origin = source.located(options.data, reading, places)
        predictions.check_free(out, origin, options.overwrite)
        console.say(f"Predicting {origin.name} with the model of step {step!r}")
        given = predictor, origin, options.keep, places.cache, workers.spread
        with predictions.Predictions.planned(*given) as planned:
            planned.write(workers, out, options.interval)
            rows, moved = planned.table.rows, {}
            if rows:
                new = NewRows(planned.table, planned.predictor.places)
                moved = drift.measured(workers.runner("predict"), record, new)
    for note in drift.notes(moved):
        console.say(note)
    rows = planned.table.rows
    summary = {"out": str(out), "rows": rows, "step": step, "synthetic": origin.synthetic}
    kind = " of synthetic data" * origin.synthetic
    if options.json:
        print(json.dumps(summary | {"drift": moved}))
    else:
        console.show(f"Predicted {rows:,} rows{kind}: {out}")


def _parser() -> argparse.ArgumentParser:
    parser = command.parser("predict", "Predict new rows with a stored model, in their order.")
    add = parser.add_argument
    add("store", metavar="STORE", help="a run's --out")
    add("--data", required=True, metavar="NAME|PATH", help="a file, folder, glob, URL or name")
    add("--out", required=True, metavar="FILE", help=".csv, .parquet or .zarr")
    add("--step", metavar="NAME", help="whose model to use (default: the first that has one)")
    add("--keep", action="extend", nargs="+", default=[], metavar="COLUMN", help="to carry along")
    add("--interval", type=float, metavar="LEVEL", help="add lower and upper, as for 0.9")
    add("--overwrite", action="store_true", help="replace the file at --out")
    add("--json", action="store_true", help="print one JSON object in place of the last line")
    flags.add_data_and_cluster(parser)
    return parser


if __name__ == "__main__":
    command.exit_with(main)
