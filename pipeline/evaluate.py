"""Score stored models on labelled rows: python -m pipeline.evaluate STORE ... --data PATH"""

import argparse
from collections.abc import Sequence

from pipeline.cli import command, flags
from pipeline.errors import InputError
from pipeline.evaluating.requirements import Requirement
from pipeline.system import console

_NOT_MET = 3


def main(arguments: Sequence[str] | None = None) -> int:
    """Return a command's usual status, or 3 if it ran and a requirement was not met."""
    met: list[bool] = []
    status = command.status(lambda o: met.append(_evaluate(o)), _parser().parse_args(arguments))
    return status or (0 if all(met) else _NOT_MET)


def _evaluate(options: argparse.Namespace) -> bool:
    reading, asked = flags.reading(options), _stores_and_steps(options)
    requirements = [Requirement.parsed(text) for text in options.require]
    with command.importing(options):
        from pipeline.cli import output
        from pipeline.cluster.workers import Workers
        from pipeline.data.sources import source
        from pipeline.jobs import evaluation
        from pipeline.jobs.stored_step import StoredStep
        from pipeline.reporting import evaluation_tables
        from pipeline.reporting.summary import print_json
        from pipeline.system import storage

    places, out = flags.places(options), options.out and storage.place(options.out)
    if out:
        from pipeline.reporting import evaluation_page, page  # Matplotlib takes a second to import

        if out.suffix.lower() not in (".html", ".htm"):
            raise InputError("--out takes a page's name, ending in .html. For data, use --json.")
        output.check_free(out, options.overwrite, "a report", page.is_report)
    with Workers(flags.cluster(options), places.cache) as workers:
        steps = [StoredStep.opened(store, step) for store, step in asked]
        origin = source.located(options.data, reading, places)
        given = options.by, requirements, workers, places.cache
        summary, arrays = evaluation.evaluated(steps, origin, *given)
    for note in summary["notes"]:
        console.say(note)
    if out:
        storage.write(out, evaluation_page.html(summary, arrays).encode())
        console.say(f"Page: {out}")
    if options.json:
        for line in (
            *evaluation_tables.drift_lines(summary),
            *evaluation_tables.requirement_lines(summary),
        ):
            console.say(line)
        print_json(summary)
    else:
        evaluation_tables.show(summary)
    return all(tested["met"] for tested in summary["requirements"])


def _stores_and_steps(options: argparse.Namespace) -> list[tuple[str, str | None]]:
    """Pair them in order. One step serves every store, and one store every step."""
    stores, steps = options.stores, options.step or [None]
    if 1 in (len(stores), len(steps)):
        return [(store, step) for store in stores for step in steps]
    if len(stores) != len(steps):
        raise InputError(
            f"There are {len(stores)} stores and {len(steps)} steps. "
            "Give one --step for all, or one for each."
        )
    return list(zip(stores, steps, strict=True))


def _parser() -> argparse.ArgumentParser:
    parser = command.parser("evaluate", "Score stored models on labelled rows, and look for drift.")
    add = parser.add_argument
    add(
        "stores",
        nargs="+",
        metavar="STORE",
        help="a run's --out. Others are compared with the first",
    )
    add("--data", required=True, metavar="NAME|PATH", help="a file, folder, glob, URL or name")
    add("--step", action="append", metavar="NAME", help="whose model to use; may be repeated")
    add("--by", metavar="COLUMN", help="give the figures for each of its values too")
    add(
        "--require",
        action="extend",
        nargs="+",
        default=[],
        metavar="BOUND",
        help="such as 'auc>=0.8' or 'drift<1'. If one is not met, the status is 3",
    )
    add("--out", metavar="FILE.html", help="write a page with the figures and their charts")
    add("--overwrite", action="store_true", help="replace a file that is not such a page")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    flags.add_data_and_cluster(parser)
    return parser


if __name__ == "__main__":
    command.exit_with(main)
