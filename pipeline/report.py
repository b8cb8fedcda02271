"""Write one HTML page about a stored run: python -m pipeline.report STORE --out FILE.html"""

import argparse
from collections.abc import Sequence

from pipeline.cli import command
from pipeline.system import console


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.parser("report", "Write one HTML page about a run. It needs no network.")
    add = parser.add_argument
    add("store", metavar="STORE", help="a run's --out")
    add("--out", required=True, metavar="FILE.html")
    add("--overwrite", action="store_true", help="replace a file that is not a report")
    return command.status(_report, parser.parse_args(arguments))


def _report(options: argparse.Namespace) -> None:
    from pipeline.cli import output
    from pipeline.store import zarr_tree
    from pipeline.system import storage

    stored, out = storage.place(options.store), storage.place(options.out)
    output.write_report(zarr_tree.read(stored, "it"), out, options.overwrite)
    console.show(f"Report: {out}")


if __name__ == "__main__":
    command.exit_with(main)
