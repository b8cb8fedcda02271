"""Make the attributes of a store's root, which describe its data, its settings and its machines."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

from pipeline.data.judging import remarks
from pipeline.data.problem import Problem
from pipeline.system.files import versions


def data(problem: Problem, name: str, **origin: Any) -> dict[str, Any]:
    """Describe the data. `origin` has the entries that only a source of files can give."""
    return {
        "name": name,
        "rows": problem.rows,
        "inputs": len(problem.used_as("input", "text")),
        "target": ", ".join(problem.target_names),
        "task": problem.task,
        "classes": problem.class_count,
        "synthetic": False,
        "fingerprint": "",
        "credit": None,
        "version": None,
    } | origin


def finished(
    problem: Problem,
    notes: Sequence[str],
    seeds: Mapping[str, Sequence[int]],
    machines: Sequence[Mapping[str, Any]],
) -> dict[str, Any]:
    """Give the attributes that a run has beside `data`, `settings` and `depends_on`."""
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "columns": remarks.described(problem),
        "notes": notes,
        "seeds": seeds,
        "versions": _versions(),
        "hardware": machines,
    }


@cache
def _versions() -> dict[str, str]:
    return versions("dask", "distributed", "numba", "numpy", "xarray", "zarr")
