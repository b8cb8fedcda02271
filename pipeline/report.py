"""Write one HTML page about a stored run: python -m pipeline.report STORE --out FILE.html"""

import argparse
from collections.abc import Sequence

from pipeline.cli import command
from pipeline.errors import InputError
from pipeline.system import console


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.parser("report", "Write one HTML page about a run. It needs no network.")
    add = parser.add_argument
    add("store", metavar="STORE", help="a run's --out")
    add("--out", required=True, metavar="FILE.html")
    add("--overwrite", action="store_true", help="replace a file that is not a report")
    return command.status(_report, parser.parse_args(arguments))


def _report(options: argparse.Namespace) -> None:
    from pipeline.reporting import page
    from pipeline.store import zarr_tree
    from pipeline.system import storage

    stored, out = storage.place(options.store), storage.place(options.out)
    tree = zarr_tree.read(stored, "it")
    if storage.is_folder(out) or stored in out.parents:
        raise InputError(f"{out} is a folder, or inside the store. Give --out a file beside it.")
    if storage.exists(out) and not (options.overwrite or page.is_report(out)):
        raise InputError(
            f"{out} exists and is not a report. Choose another --out, or add --overwrite."
        )
    with storage.draft_of(out) as draft:
        draft.write_text(page.html(tree), "utf-8")
        storage.publish(draft, out)
    console.show(f"Report: {out}")


if __name__ == "__main__":
    command.exit_with(main)
