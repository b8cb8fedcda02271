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
        from pipeline.jobs import predictions
        from pipeline.jobs.stored_step import StoredStep
        from pipeline.model.explainer import Explainer
        from pipeline.system import storage

    places, out = flags.places(options), storage.place(options.out)
    with Workers(flags.cluster(options), places.cache) as workers:
        step = StoredStep.opened(options.store, options.step)
        if options.interval is not None:
            step.predictor.check_interval(options.interval)
        explainer = Explainer(step.predictor) if options.explain else None
        origin = source.located(options.data, reading, places)
        predictions.check_free(out, origin, options.overwrite)
        given = options.keep, options.interval, explainer, workers, places.cache, out
        summary = predictions.predicted(step, origin, *given)
    if options.json:
        print(json.dumps(summary))
    else:
        kind = " of synthetic data" * origin.synthetic
        console.show(f"Predicted {summary['rows']:,} rows{kind} by step {step.step!r}: {out}")


def _parser() -> argparse.ArgumentParser:
    parser = command.parser("predict", "Predict new rows with a stored model, in their order.")
    add = parser.add_argument
    flags.add_model(add)
    add("--data", required=True, metavar="NAME|PATH", help="a file, folder, glob, URL or name")
    add("--out", required=True, metavar="FILE", help=".csv, .parquet or .zarr")
    add("--keep", action="extend", nargs="+", default=[], metavar="COLUMN", help="to carry along")
    add("--interval", type=float, metavar="LEVEL", help="add lower and upper, as for 0.9")
    add("--explain", action="store_true", help="add each column's contribution to each row")
    add("--overwrite", action="store_true", help="replace the file at --out")
    add("--json", action="store_true", help="print one JSON object in place of the last line")
    flags.add_data_and_cluster(parser)
    return parser


if __name__ == "__main__":
    command.exit_with(main)
