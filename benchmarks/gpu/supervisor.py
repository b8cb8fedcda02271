"""Run checks in another process, which is replaced if one of them hangs, crashes or spoils it."""

import json
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from benchmarks.gpu import table
from benchmarks.gpu.rig import Check, Finding, Rig, Size

_LONGEST_SHARE = 1 / 4  # of the whole time, for any check but the last
_PARTING_SECONDS = 10
_MESSAGE_LENGTH = 300
_TOO_LATE = Finding(obstacle="no time was left")


def run(checks: Mapping[str, Check], size: Size, out: Path, seconds: float) -> bool:
    """Print and write each result as it comes, and tell whether all have passed."""
    end, verdicts, records = time.monotonic() + seconds, Counter[str](), {}
    out.mkdir(parents=True, exist_ok=True)
    (log := out / "log.txt").write_text("")
    with (out / "results.jsonl").open("w") as results, tempfile.TemporaryDirectory() as folder:
        child = _Child(size, Path(folder), log)
        try:
            for place, (name, check) in enumerate(checks.items(), 1):
                started = time.monotonic()
                limit = min(end - started, seconds * (_LONGEST_SHARE if place < len(checks) else 1))
                finding = child.asked(name, check, limit) if limit > 0 else _TOO_LATE
                verdict, taken = _verdict(finding), time.monotonic() - started
                record = {"check": name, "verdict": verdict, "seconds": taken, **asdict(finding)}
                print(json.dumps(record), file=results, flush=True)
                print(f"{verdict:8}{taken:5.1f} s  {name}: {_in_words(finding)}", flush=True)
                verdicts[verdict], records[name] = verdicts[verdict] + 1, record
                (out / "table.md").write_text(table.markdown(records, size))
        finally:
            child.stop(_PARTING_SECONDS)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()), f"(see {out})")
    return set(verdicts) == {"passed"}


def _verdict(finding: Finding) -> str:
    if finding.obstacle:
        return "NOT RUN"
    return "FAILED" if finding.faults else "MISSED" if finding.missed_goals else "passed"


def _in_words(finding: Finding) -> str:
    parts = finding.obstacle, *finding.faults, *finding.missed_goals, _listed(finding.figures)
    return "; ".join(filter(None, parts))


def _listed(figures: Mapping[str, object]) -> str:
    def shown(value: object) -> object:
        if isinstance(value, Mapping):
            return f"({_listed(value)})"
        return f"{value:.5g}" if isinstance(value, float) else value

    return ", ".join(f"{name} {shown(value)}" for name, value in figures.items())


class _Child:
    """This stands for the process that holds the rig, and starts one whenever there is none."""

    def __init__(self, size: Size, folder: Path, log: Path) -> None:
        self._given = size, folder, log
        self._process: multiprocessing.process.BaseProcess | None = None

    def asked(self, name: str, check: Check, seconds: float) -> Finding:
        if not self._process:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, *self._given))
            self._process.start()
            theirs.close()
        finding, sound = Finding(faults=[f"stopped after {seconds:.0f} s"]), False
        try:
            self._pipe.send((name, check))
            if self._pipe.poll(seconds):
                finding, sound = self._pipe.recv()
        except (EOFError, OSError):
            finding = Finding(faults=["its process ended"])
        if not sound:
            self.stop(0)
        return finding

    def stop(self, patience: float) -> None:
        """Let the process end by itself for so many seconds, and then kill it and its workers."""
        if not self._process:
            return
        process = psutil.Process(self._process.pid)
        family = [process, *process.children(recursive=True)]
        self._pipe.close()
        self._process.join(patience)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        self._process.join()
        self._process = None


def _serve(pipe: Connection, size: Size, folder: Path, log: Path) -> None:
    """Answer checks until the pipe closes. All that they and their workers print goes to `log`."""
    with log.open("a") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    with Rig(size, folder) as rig, suppress(EOFError):
        while True:
            name, check = pipe.recv()
            print(f"=== {name}", flush=True)
            try:
                finding = check(rig)
            except Exception as error:
                traceback.print_exc()
                message = " ".join(f"{type(error).__name__}: {error}".split())
                finding = Finding(faults=[message[:_MESSAGE_LENGTH]])
            pipe.send((finding, not finding.faults or rig.is_sound()))
