"""List or clean the cache of ingested tables: python -m pipeline.cache list|clean"""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pipeline.cli import command, flags
from pipeline.errors import InputError
from pipeline.system import console

if TYPE_CHECKING:
    from pipeline.data.cache.inventory import SourceRecord


def main(arguments: Sequence[str] | None = None) -> int:
    parser = command.parser("cache", "See what the cache holds, and remove what is not wanted.")
    actions = parser.add_subparsers(required=True, metavar="list|clean")
    listing = actions.add_parser("list", help="each source, its size and its last use")
    cleaning = actions.add_parser("clean", help="remove outdated and unfinished entries")
    add = cleaning.add_argument
    add("names", nargs="*", metavar="SOURCE", help="also these, by name or address")
    add("--older-than", type=float, metavar="DAYS", help="also sources unused for so long")
    add("--all", action="store_true", help="also every source")
    for action, act in (listing, _list), (cleaning, _clean):
        action.allow_abbrev = False
        flags.add_cache(action.add_argument)
        action.add_argument("--json", action="store_true", help="print one JSON object")
        action.set_defaults(act=act)
    options = parser.parse_args(arguments)
    return command.status(options.act, options)


def _list(options: argparse.Namespace) -> None:
    from pipeline.data.cache import inventory
    from pipeline.system import storage

    root = storage.place(options.cache_dir)
    holdings = inventory.holdings(root)
    sources: list[dict[str, Any]] = [
        {k: v for k, v in vars(h.record).items() if k != "parts"}
        | {"files": h.files, "bytes": h.bytes}
        for h in holdings
        if h.record
    ]
    unneeded = sum(holding.bytes for holding in holdings if not holding.record)
    if options.json:
        print(json.dumps({"sources": sources, "unneeded_bytes": unneeded}))
        return
    rows = []
    for s in sources:
        figures = f"{s['rows']:,}", console.size(s["bytes"]), f"{s['files']:,}"
        rows.append([s["name"], *figures, s["used"], s["address"]])
    table = console.table(["source", "rows", "size", "files", "last used", "address"], rows)
    console.show(table, f"Outdated or unfinished: {console.size(unneeded)}", f"Cache: {root}")


def _clean(options: argparse.Namespace) -> None:
    from pipeline.data.cache import inventory
    from pipeline.system import storage

    root = storage.place(options.cache_dir)
    if options.older_than is not None and not options.older_than >= 0:
        raise InputError(f"--older-than cannot be {options.older_than:g}. Give 0 days or more.")
    for name in options.names:
        records = [holding.record for holding in inventory.holdings(root) if holding.record]
        if not any(name in (record.name, record.address) for record in records):
            raise InputError(f"The cache has no source {name!r}. Its `list` shows their names.")

    def unwanted(record: "SourceRecord") -> bool:
        old = options.older_than is not None and record.days_unused() >= options.older_than
        return bool(options.all or old or {record.name, record.address} & set(options.names))

    removed, freed = inventory.clean(root, unwanted)
    names = [record.name for record in removed]
    if options.json:
        print(json.dumps({"removed": names, "freed_bytes": freed}))
    else:
        console.show(*(f"Removed {name}" for name in names), f"Freed {console.size(freed)}")


if __name__ == "__main__":
    command.exit_with(main)
