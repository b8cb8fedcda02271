"""Run a workflow and store its results: python -m pipeline.run WORKFLOW.py"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.cli import command, flags, workflow_file
from pipeline.errors import InputError
from pipeline.settings import SAVE_SECONDS


def main(arguments: Sequence[str] | None = None) -> int:
    return command.status(_run, _parser().parse_args(arguments))


def _run(options: argparse.Namespace) -> None:
    workflow = workflow_file.load(options.workflow, options.set)
    target = options.target[0] if len(options.target or ()) == 1 else options.target
    reading = flags.reading(options).over(workflow.data.reading)
    changes = {"source": options.data, "target": target, "reading": reading}
    data = replace(workflow.data, **{k: v for k, v in changes.items() if v is not None})

    save_every = SAVE_SECONDS if options.save_every is None else options.save_every
    if not save_every >= 0:
        raise InputError(f"--save-every cannot be {save_every:g}. Give 0 seconds or more.")

    with command.importing(options):
        from pipeline.cluster.workers import Workers
        from pipeline.jobs.attempt import Attempt
        from pipeline.reporting import summary
        from pipeline.store import zarr_tree
        from pipeline.system import storage

    out = storage.place(
        zarr_tree.fresh_path(options.workflow.stem) if options.out is None else options.out
    )
    report = (
        None
        if options.dry_run or not options.performance_report
        else storage.place(options.performance_report)
    )
    if report and (report.suffix != ".html" or out in report.parents):
        raise InputError(
            f"--performance-report cannot be {report}. Give a FILE.html outside the store."
        )
    places = flags.places(options)
    with Workers(flags.cluster(options), places.cache, report) as workers:
        given = replace(workflow, data=data), places, workers, out
        attempt = Attempt(*given, options.overwrite, save_every)
        result = attempt.forecast() if options.dry_run else attempt.run()
    if options.json:
        summary.print_json(result)
    elif not options.dry_run:
        summary.print_table(result, options.verbose or data.positive is not None)


def _parser() -> argparse.ArgumentParser:
    parser = command.parser("run", "Run a workflow, and store its results in Zarr.")
    add = parser.add_argument
    add("workflow", type=Path, metavar="WORKFLOW.py", help="a file, or a bundled one such as fit")
    add("--data", metavar="NAME|PATH", help="a catalog name, or a file, folder, glob or URL")
    add(
        "--target",
        action="append",
        metavar="COLUMN",
        help="a name or a position: 0 is the first, -1 the last. Repeat it for several",
    )
    add("--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help="parameters")
    add(
        "--out",
        metavar="PATH",
        help="the store, to start or to continue (default: new, in results/)",
    )
    add("--overwrite", action="store_true", help="replace the store at --out")
    add(
        "--dry-run", action="store_true", help="ingest the data, check and print the plan, and stop"
    )
    add(
        "--save-every",
        type=float,
        metavar="SECONDS",
        help=f"how often a pass on a cluster saves its progress (default: {SAVE_SECONDS:g})",
    )
    add("--performance-report", metavar="FILE.html", help="save Dask's report of this attempt")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    flags.add_data_and_cluster(parser)
    return parser


if __name__ == "__main__":
    command.exit_with(main)
