"""The server in `forks.py` imports this, to load all that a worker needs for its first task."""

import gc
import importlib

from pipeline.hidden import exponential
from pipeline.numerics import columnwise, warm_up
from pipeline.settings.kinds import NEURONS, SOLVERS

gc.disable()
for module in "pipeline.jobs.plan", "pipeline.cluster.hardware", "pipeline.cluster.runner":
    importlib.import_module(module)
for entry in SOLVERS.values():
    importlib.import_module(f"pipeline.fitting.solvers.{entry.module}")
for kind in NEURONS.values():
    importlib.import_module(f"pipeline.hidden.neurons.{kind.module}")
warm_up.load_scipy()
exponential.warm_up()
columnwise.warm_up()
# What is frozen is never scanned again: not in each fork, and not at exit.
gc.freeze()
gc.enable()
