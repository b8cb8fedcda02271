"""What the checks share: their size, a GPU worker, CPU workers to compare it with, and a folder."""

import io
import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from distributed import Client

from benchmarks.gpu import coverage
from pipeline import Data, Workflow, evaluate, run_workflow
from pipeline.cluster.launch import Cluster
from pipeline.data.sources import synthetic
from pipeline.numerics import gpu

SOURCE = "susy-synthetic"


@dataclass(frozen=True)
class Size:
    rows: int
    neurons: int  # of the usual layer, of which the others are multiples
    compared_rows: int  # for comparisons with the CPU, and for compiling
    tests: str  # pytest's -k


FULL = Size(5_000_000, 1000, 20_000, "")
SMALL = Size(300, 20, 300, "test_every_kind_of_input")


@dataclass(frozen=True)
class Finding:
    """A check gives what it measured, and a phrase for each thing that is amiss."""

    figures: Mapping[str, object] = field(default_factory=dict)
    faults: Sequence[str] = ()
    missed_goals: Sequence[str] = ()
    obstacle: str = ""  # why it could not run


class Rig(ExitStack):
    """Each cluster starts at its first use, and stops on exit."""

    def __init__(self, size: Size, folder: Path) -> None:
        super().__init__()
        self.size, self._folder = size, folder

    @cached_property
    def gpu(self) -> Client:
        client: Client = self.enter_context(Cluster("cuda", workers=1, dashboard="0").connected())
        client.run(coverage.watch)
        return client

    @cached_property
    def cpu(self) -> Client:
        return self.enter_context(Cluster("cpu", workers=1, dashboard="0").connected())

    def is_sound(self) -> bool:
        """Tell whether the card still answers. After a kernel's fault, its process must end."""
        try:
            return "gpu" not in vars(self) or bool(self.gpu.run(gpu.wait))
        except Exception:
            return False

    def on_card(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.gpu.submit(function, *arguments, pure=False).result()

    def stored(self, client: Client, workflow: Workflow) -> Path:
        out = Path(tempfile.mkdtemp(dir=self._folder), "result.zarr")
        run_workflow(workflow, client, out, cache_dir=self._folder / "cache", offline=True)
        return out

    def result(self, client: Client, rows: int, step: Any) -> xr.Dataset:
        store = self.stored(client, Workflow(Data(SOURCE, rows=rows), {"step": step}))
        return xr.open_datatree(store, engine="zarr")["step"].to_dataset()

    def parquet(self, rows: int) -> Path:
        path, names = self._folder / f"{rows}.parquet", [c.name for c in synthetic.columns(SOURCE)]
        table = np.concatenate(list(synthetic.blocks(SOURCE, rows)))
        pd.DataFrame(table, columns=names).to_parquet(path)
        return path

    def evaluated(self, client: Client, store: Path, data: Path) -> dict[str, Any]:
        """Give what `pipeline.evaluate --json` prints."""
        options = {"data": data, "cache-dir": self._folder / "cache"}
        words = [f"--{name}={value}" for name, value in options.items()]
        words += [f"--scheduler={client.scheduler.address}", "--offline", "--json"]  # type: ignore[union-attr]
        with redirect_stdout(io.StringIO()) as printed:
            if status := evaluate.main([str(store), *words]):
                raise RuntimeError(f"pipeline.evaluate ended with status {status}")
        return dict(json.loads(printed.getvalue()))


Check = Callable[[Rig], Finding]
