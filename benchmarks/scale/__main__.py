"""Simulate the steps of workflows/susy.py on tables of many rows, with many workers. Linux only.

python -m benchmarks.scale [--rows N ...] [--workers N] [--steps NAME ...] [--recorded-rows N]

The steps build their real graphs, and Dask's real scheduler runs them on mock CPU workers, on
loopback. A task only waits for its cost, measured on a few blocks of synthetic rows, and for its
inputs to come at 10 Gbit/s. The passes are those of a real run on fewer rows, and a larger table
may choose others. Ingest, an object store's delays, faults, GPUs and saving progress are left out.
"""

import argparse
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from benchmarks.scale.playing import Outcome, play
from benchmarks.scale.recording import Recorder, Request, repeated
from pipeline import Data
from pipeline.cli import workflow_file
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.data.table import Table
from pipeline.jobs import plan

_WORKFLOW = Path(__file__).parents[2] / "workflows" / "susy.py"
_HEADER = (
    "| Step | Rows | Graphs | Tasks | Scheduler, s | Scheduler, MiB | Runner, s | Moved, GB "
    "| Shared work, s | Serial work, s | Step, s | Largest part |"
)


def scripts(
    name: str, table: Table, sizes: Sequence[int], settings: Sequence[str]
) -> list[list[Request]]:
    """Record a step on this table, and give its script for each number of rows."""

    def planned(rows: int) -> Any:
        workflow = workflow_file.load(_WORKFLOW, [*settings, f"rows={rows}"])
        problem = Problem.posed(repeated(table, rows), workflow.data)
        return plan.plan(workflow.steps[name], problem, None, None)

    with threadpool_limits(1):
        return Recorder(planned(table.rows), [planned(rows) for rows in sizes]).scripts()


def line(name: str, rows: int, workers: int, outcome: Outcome) -> str:
    """Write a row of the table. Shared work is for each worker, if all had equal shares."""
    totals = outcome.workers
    shared = max(0, totals.seconds - outcome.alone) / workers
    parts = {
        "shared work": shared,
        "serial work": outcome.alone,
        "scheduler": outcome.scheduler_seconds,
        "runner": outcome.runner_seconds,
    }
    counts = rows, outcome.graphs, totals.tasks
    figures = [
        *(outcome.scheduler_seconds, outcome.scheduler_bytes / 2**20, outcome.runner_seconds),
        *(totals.moved / 1e9, shared, outcome.alone, outcome.seconds),
    ]
    cells = [name, *(f"{n:,}" for n in counts), *(f"{x:,.1f}" for x in figures)]
    return f"| {' | '.join(cells)} | {max(parts, key=parts.__getitem__)} |"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**7, 10**8, 10**9])
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--steps", nargs="+", default=["exact", "auto", "replay"])
    parser.add_argument("--recorded-rows", type=int, default=2**20)
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="the workflow's")
    options = parser.parse_args(arguments)
    print(f"A simulation of {options.workers} workers, on synthetic rows\n")
    print(_HEADER, "| --- " * (_HEADER.count("|") - 1) + "|", sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        data = Data("susy-synthetic", rows=options.recorded_rows)
        table = Source.of(data, Places(Path(folder))).loaded().table
        for name in options.steps:
            recorded = scripts(name, table, options.rows, options.set)
            for rows, script in zip(options.rows, recorded, strict=True):
                print(line(name, rows, options.workers, play(script, options.workers)), flush=True)


if __name__ == "__main__":
    main()
