"""Imported only by the server in `forks.py`: all that a worker would load before its first task."""

import gc
import importlib

from pipeline.hidden import exponential

gc.disable()
for module in "pipeline.jobs.plan", "pipeline.cluster.hardware":
    importlib.import_module(module)
exponential.warm_up()
# What is frozen is never scanned again: not in each fork, and not at exit.
gc.freeze()
gc.enable()
