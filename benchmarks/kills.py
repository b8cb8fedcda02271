"""Kill a whole job with SIGKILL at seeded moments, and run the same command again.

python -m benchmarks.kills [--kills N] [--rows N] [--save-every SECONDS]
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import xarray as xr
from pyarrow import csv

from benchmarks import stores
from pipeline.data import synthetic

_FILES = 4
_MOST_REPEATED = 0.25


@dataclass(frozen=True)
class Run:
    seconds: float
    working: float  # of those, after its first step began
    log: str
    seen: xr.DataTree | None  # what a reader got, the first time that the store opened


@dataclass(frozen=True)
class Job:
    folder: Path
    arguments: Sequence[str]

    @classmethod
    def on_files(cls, folder: Path, rows: int, *arguments: str) -> "Job":
        """workflows/susy.py on a folder of synthetic CSV files."""
        table = np.concatenate(list(synthetic.blocks("susy-synthetic", rows))).round(6)
        names = [column.name for column in synthetic.columns("susy-synthetic")]
        (folder / "data").mkdir()
        for number, part in enumerate(np.array_split(table, _FILES)):
            csv.write_csv(pa.table(list(part.T), names), folder / "data" / f"{number}.csv")
        places = "--data data --cache-dir cache --out out.zarr --cluster local --dashboard 0"
        return cls(folder, ["susy", *places.split(), "--set", f"rows={rows}", *arguments])

    @property
    def out(self) -> Path:
        return self.folder / "out.zarr"

    @property
    def progress(self) -> Path:
        return self.folder / "out.zarr.progress"

    def forget(self) -> None:
        for path in self.out, self.progress, self.folder / "cache":
            shutil.rmtree(path, ignore_errors=True)

    def run(self, kill: Callable[[float], bool] = lambda _: False) -> Run:
        """Until it ends, or `kill` is true of its seconds. All along, a reader tries the store."""
        command, log = [sys.executable, "-m", "pipeline.run", *self.arguments], self.folder / "log"
        started, began, seen, killed = time.monotonic(), None, None, False
        with log.open("w") as stream:
            job = subprocess.Popen(
                command, cwd=self.folder, stdout=stream, stderr=stream, start_new_session=True
            )
        try:
            while job.poll() is None and not (killed := kill(time.monotonic() - started)):
                if began is None and (self.progress / "run.json").exists():
                    began = time.monotonic()
                seen = self._read() if seen is None else seen
                time.sleep(0.01)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
        ended = time.monotonic()
        if job.wait() and not killed:
            raise RuntimeError(log.read_text())
        seen = self._read() if seen is None else seen
        return Run(ended - started, ended - (began or ended), log.read_text(), seen)

    def step_seconds(self, log: str) -> float:
        """That the attempt with this log spent on steps."""
        if "holds this run, finished" in log:
            return 0
        kept, total = re.findall(r"(\S+): kept from", log), 0.0
        for name, step in xr.open_datatree(self.out, engine="zarr").children.items():
            earlier = step.dataset["stage_seconds"].to_series().get("earlier attempts", 0)
            total += 0 if name in kept else float(step.dataset["seconds"]) - earlier
        return total

    def _read(self) -> xr.DataTree | None:
        """A store that is there and does not open is a fault, so that error is not caught."""
        return stores.opened(self.out) if self.out.exists() else None


def agree(expected: Run, *runs: Run) -> bool:
    """The last must have left a store."""
    trees = [run.seen for run in runs if run.seen is not None]
    whole = expected.seen
    return whole is not None and runs[-1].seen is not None and all(map(whole.identical, trees))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--save-every", default="0.5")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = "replay_neurons=3000", "--save-every", options.save_every, "--workers", "2"
        job, calm = Job.on_files(Path(folder), options.rows, *given), []
        for _ in range(4):
            job.forget()
            whole = job.run()
            calm.append((whole.seconds, job.step_seconds(whole.log)))
        seconds, steps = np.median(calm[1:], axis=0)  # the first may have had to compile
        print(f"{options.rows:,} synthetic rows: {seconds:.1f} s, of which {steps:.1f} s in steps")
        same, spent, repeated = 0, [], []
        for moment in np.random.default_rng(0).uniform(0, seconds, options.kills):
            job.forget()
            first, second = job.run(moment.__le__), job.run()
            right = agree(whole, first, second) and not job.progress.exists()
            same += right
            if done := min(first.working, steps):
                spent.append(done)
                repeated.append(done + job.step_seconds(second.log) - steps)
            again = f"{repeated[-1]:.1f} s of {done:.1f} repeated" if done else "before the steps"
            print(f"killed at {moment:4.1f} s: {'same' if right else 'DIFFERENT'}, {again}")

    share = sum(repeated) / sum(spent) if spent else 0
    goals = {
        f"{same} of {options.kills} gave the undisturbed result": same == options.kills,
        f"{len(spent)} kills after the first step began repeated {share:.0%} of the time spent on "
        f"steps, {np.mean(repeated or [0]):.2f} s each (goal: {_MOST_REPEATED:.0%})": share
        <= _MOST_REPEATED,
    }
    for goal, met in goals.items():
        print("met   " if met else "MISSED", goal)
    return 0 if all(goals.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
