"""Kill a whole job with SIGKILL at seeded moments, and run the same command again.

python -m benchmarks.kills [--kills N] [--rows N] [--save-every SECONDS]

The job is workflows/susy.py on synthetic rows. All along, a reader tries to open the store, and it
and the result must be those of an undisturbed run. Repeated work is the time that both attempts
spent on steps, less that of the undisturbed runs on either side, since a machine's speed drifts.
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
from pipeline.data.sources import synthetic

_FILES = 4
_ROUND = 4  # kills between two undisturbed runs
_MOST_REPEATED = 0.25


@dataclass(frozen=True)
class Run:
    seconds: float
    working: float  # of those, after its first step began
    killed: bool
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
        command = [sys.executable, "-m", "pipeline.run", *self.arguments, "--verbose"]
        log = self.folder / "log"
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
        return Run(ended - started, ended - (began or ended), killed, log.read_text(), seen)

    def step_seconds(self, log: str) -> float | None:
        """That the attempt with this log spent on steps, unless it found the run finished."""
        if "holds this run, finished" in log:
            return None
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


@dataclass(frozen=True)
class Trial:
    same: bool
    before: float  # seconds on steps until the kill
    after: float | None  # and in the next attempt


def undisturbed(job: Job) -> tuple[Run, float]:
    """Also its seconds on steps."""
    job.forget()
    whole = job.run()
    steps = job.step_seconds(whole.log) or 0.0
    print(f"undisturbed: {whole.seconds:.1f} s, of which {steps:.1f} s in steps")
    return whole, steps


def trial(job: Job, whole: Run, rng: np.random.Generator) -> Trial:
    """A job that ends before its moment does not count."""
    while True:
        job.forget()
        if (first := job.run(rng.uniform(0, whole.seconds).__le__)).killed:
            break
    second = job.run()
    same = agree(whole, first, second) and not job.progress.exists()
    after = job.step_seconds(second.log)
    work = "it had finished" if after is None else f"{first.working:.1f} + {after:.1f} s in steps"
    print(f"killed at {first.seconds:4.1f} s: {'same' if same else 'DIFFERENT'}, {work}")
    return Trial(same, first.working, after)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--save-every", default="0.5")
    options = parser.parse_args()
    rng, same, spent, repeated = np.random.default_rng(0), 0, [], []
    with tempfile.TemporaryDirectory() as folder:
        given = "replay_neurons=3000", "--save-every", options.save_every, "--workers", "2"
        job = Job.on_files(Path(folder), options.rows, *given)
        job.run()  # may have to compile
        whole, steps = undisturbed(job)
        for done in range(0, options.kills, _ROUND):
            trials = [trial(job, whole, rng) for _ in range(min(_ROUND, options.kills - done))]
            # A machine's speed drifts, so a round is measured against the runs on either side.
            earlier, (whole, steps) = steps, undisturbed(job)
            for one in trials:
                same += one.same
                if one.before and one.after is not None:
                    spent.append(one.before)
                    repeated.append(one.before + one.after - (earlier + steps) / 2)

    share = sum(repeated) / sum(spent) if spent else 0
    goals = {
        f"{same} of {options.kills} gave the undisturbed result": same == options.kills,
        f"{len(spent)} kills during the steps repeated {share:.0%} of the time spent on "
        f"steps, {np.mean(repeated or [0]):.2f} s each (goal: {_MOST_REPEATED:.0%})": share
        <= _MOST_REPEATED,
    }
    for goal, met in goals.items():
        print("met   " if met else "MISSED", goal)
    return 0 if all(goals.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
