"""Measure the bytes between three hosts, and how long a frozen host holds a job. It needs root.

python -m benchmarks.hosts [--rows 1000000 4000000 16000000]

Each host is a network namespace with one worker, under TLS and with the cache on S3. nftables
counts the bytes of a whole fit of synthetic rows. SeaweedFS's `weed` must be on PATH, as from
`micromamba create -p DIR -c conda-forge seaweedfs`. docs/performance.md has the figures.
"""

import argparse
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence

from benchmarks.hosts.rig import BUCKET, WORKERS, Rig
from benchmarks.hosts.trap import Trap
from pipeline.system import storage

_FITS = {
    "exact": ["neurons=1000", "weights=ternary", "solver=exact"],
    "default": [],
}
_FROZEN_GOAL_SECONDS = 60


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 4_000_000, 16_000_000])
    parser.add_argument("--fits", nargs="+", choices=_FITS, default=list(_FITS))
    given = parser.parse_args()
    print("| Fit | Rows | Table | From the store | Most to a host | Between workers | Scheduler |")
    print("| --- " * 7 + "|")
    with Rig(seconds=3600) as rig:
        for name in given.fits:
            for rows in given.rows:
                cells = " | ".join(f"{size / 1e6:,.0f} MB" for size in _traffic(rig, name, rows))
                print(f"| {name} | {rows:,} | {cells} |", flush=True)
        seconds = _frozen(rig, given.rows[0])
    print(f"A frozen host held the job for {seconds:.0f} s (goal: under {_FROZEN_GOAL_SECONDS}).")
    return int(seconds >= _FROZEN_GOAL_SECONDS)


def _traffic(rig: Rig, name: str, rows: int) -> Sequence[int]:
    cache, before = f"{BUCKET}/cache-{name}-{rows}", rig.network.traffic()
    _finish(_fit(rig, name, rows, "--cache-dir", cache))
    sent: Counter[tuple[str, str]] = rig.network.traffic() - before
    table = rig.call(lambda: sum(storage.sizes(storage.place(cache)).values()))
    read = [sent["store", host] for host in WORKERS]
    between = sum(sent[source, target] for source in WORKERS for target in WORKERS)
    scheduler = sum(size for pair, size in sent.items() if "scheduler" in pair)
    return table, sum(read), max(read), between, scheduler


def _frozen(rig: Rig, rows: int) -> float:
    """Freeze a host during the Gram pass, and give the seconds until the job is past that pass."""
    (folder := rig.folder / "trap").mkdir()
    trap = Trap(folder, ["fit-gram"])
    rig.ask(lambda client: client.register_plugin(trap))
    job = _fit(rig, "exact", rows)
    while not (host := trap.caught("fit-gram")):
        time.sleep(0.05)
    rig.network.signal(host, signal.SIGSTOP)
    started = time.monotonic()
    while not trap.starts("fit-test") and job.poll() is None:
        time.sleep(0.05)
    seconds = time.monotonic() - started
    _finish(job)
    return seconds


def _fit(rig: Rig, name: str, rows: int, *more: str) -> "subprocess.Popen[str]":
    out = f"{BUCKET}/{name}-{time.time_ns()}.zarr"
    settings = ["--set", f"rows={rows}", *_FITS[name]]
    return rig.job("fit", "--data", "susy-synthetic", "--out", out, *more, *settings)


def _finish(job: "subprocess.Popen[str]") -> None:
    printed, _ = job.communicate()
    if job.returncode:
        sys.exit(printed)


if __name__ == "__main__":
    sys.exit(main())
