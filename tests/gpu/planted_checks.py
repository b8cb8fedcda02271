"""Checks for the benchmark's supervisor, in a module that its other process can import."""

import os
import subprocess
import time

from benchmarks.gpu.rig import Finding


def raises(_):
    raise ValueError("planted")


def misses(_):
    return Finding(missed_goals=["too slow"])


def crashes(_):
    os._exit(1)


def passes(_):
    return Finding({"own": os.getpid(), "worker": subprocess.Popen(["sleep", "60"]).pid})


def hangs(_):
    time.sleep(60)
