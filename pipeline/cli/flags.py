"""Declare the flags for the data and the cluster that commands share, and read their values."""

import argparse
import os
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from pipeline.cli import command, workflow_file
from pipeline.errors import InputError
from pipeline.settings import Reading
from pipeline.settings.reading import KINDS

if TYPE_CHECKING:
    from pipeline.cluster.launch import Cluster
    from pipeline.data.sources.places import Places


def add_cache(add: Callable[..., Any]) -> None:
    add(
        "--cache-dir",
        default=command.usual_cache(),
        metavar="DIR",
        help="for downloads and ingested tables (default: $PIPELINE_CACHE_DIR, or in ~/.cache)",
    )


def add_model(add: Callable[..., Any]) -> None:
    add("store", metavar="STORE", help="a run's --out")
    add("--step", metavar="NAME", help="whose model to use (default: the best fit, or the first)")


def add_data_and_cluster(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbose", action="store_true", help="also say each pass and each choice")
    add = parser.add_argument_group("data").add_argument
    add(
        "--read",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help=f"how to read the files: {', '.join(field.name for field in fields(Reading))}",
    )
    add(
        "--catalog",
        default=os.environ.get("PIPELINE_CATALOG") or None,
        metavar="FILE.yaml",
        help="your own named data sets (default: $PIPELINE_CATALOG)",
    )
    add(
        "--data-dir",
        default=os.environ.get("PIPELINE_DATA_DIR") or None,
        metavar="DIR",
        help="catalog files here are used before any download (default: $PIPELINE_DATA_DIR)",
    )
    add_cache(add)
    add("--offline", action="store_true", help="forbid downloads")
    alone = "With none of these, a small job starts no cluster."
    add = parser.add_argument_group("cluster", alone).add_argument
    add("--cluster", metavar="auto|local|cuda|FILE.yaml", help="default: auto")
    add("--scheduler", metavar="ADDRESS", help="join a running cluster")
    add(
        "--workers", type=int, metavar="N", help="to start or wait for (default: one a core or GPU)"
    )
    add("--memory-limit", metavar="SIZE", help="for each local worker, such as 4GiB")
    add("--dashboard", metavar="ADDRESS", help="default: 127.0.0.1:8787")
    add(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="for workers or a silent scheduler (default: 60)",
    )


def reading(options: argparse.Namespace) -> Reading:
    """Parse the KEY=VALUE pairs of --read."""
    given: dict[str, Any] = {}
    known = [field.name for field in fields(Reading)]
    for assignment in options.read:
        key, equals, text = assignment.partition("=")
        if key not in known or not equals:
            raise InputError(
                f"--read takes KEY=VALUE, not {assignment!r}. The keys: {', '.join(known)}."
            )
        if key in (*KINDS, "missing"):
            value = workflow_file.literal(text) if text.startswith("[") else text.split(",")
            given[key] = [*given.get(key, ()), *(value if isinstance(value, list) else [text])]
        else:
            given[key] = workflow_file.literal(text) if key in ("header", "skip_lines") else text
    return Reading(**given)


def places(options: argparse.Namespace) -> "Places":
    from pipeline.data.sources.places import Places

    return Places.named(options.cache_dir, options.data_dir, options.offline, options.catalog)


def cluster(options: argparse.Namespace) -> "Cluster | None":
    """Read the cluster's options. Give None if the job is free to run in this process."""
    if not command.asks_for_cluster(options):
        return None
    from pipeline.cluster.launch import Cluster

    given = {name: getattr(options, name) for name in command.CLUSTER_FLAGS}
    return Cluster.chosen("auto" if options.cluster is None else options.cluster, **given)
