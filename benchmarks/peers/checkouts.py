"""Whole commands of this checkout and of a release, from the start of Python to its exit."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from benchmarks.peers.measure import Measurement
from pipeline.data.sources.source import Places

RELEASE = "c894cb9"
_HERE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Checkout:
    """This is one version's code. It has the libraries of its own lock file, and its own cache."""

    name: str
    code: Path
    python: Path
    scratch: Path
    places: Places

    @classmethod
    def both(cls, scratch: Path, places: Places) -> tuple["Checkout", "Checkout"]:
        """Give this checkout, and the release from its git history."""
        (code := scratch / RELEASE).mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=_HERE)
        subprocess.run(["tar", "-x"], input=archive, cwd=code, check=True)
        install = ["uv", "sync", "--quiet", "--locked", "--no-dev", "--compile-bytecode"]
        subprocess.run(install, cwd=code, check=True)
        now = cls("now", _HERE, Path(sys.executable), scratch, places)
        return now, cls(RELEASE, code, code / ".venv/bin/python", scratch, places)

    @property
    def store(self) -> Path:
        return self.scratch / f"{self.name}.zarr"

    def fit(self, data: str, settings: str) -> Measurement:
        """Time the whole command. The details have the step's own seconds, and those of a pass."""
        options = f"--data={data}", f"--out={self.store}", "--set", *settings.split()
        seconds, summary = self._command("pipeline.run", "fit", *options)
        figures = summary["steps"]["fit"]
        stored = xr.open_datatree(self.store, engine="zarr")["fit"]
        if "passes" in stored:
            figures["pass"] = float(stored["stage_seconds"].sel(stage="iterate") / stored["passes"])
        return Measurement(seconds, figures["rmse"] ** 2, figures)

    def predict(self, data: str) -> Measurement:
        """Predict with the latest fit's model."""
        options = f"--data={data}", f"--out={self.scratch / 'predictions.parquet'}"
        return Measurement(self._command("pipeline.predict", str(self.store), *options)[0])

    def _command(self, module: str, *arguments: str) -> tuple[float, dict[str, Any]]:
        options = ["--json", "--overwrite", f"--cache-dir={self.scratch / f'{self.name}-cache'}"]
        options += [f"--data-dir={self.places.data}"] if self.places.data else []
        started = time.perf_counter()
        command = [str(self.python), "-m", module, *arguments, *options]
        output = subprocess.check_output(command, cwd=self.code)
        return time.perf_counter() - started, json.loads(output)
