"""The server in `forks.py` imports this, to load all that a worker needs for its first task."""

import gc
import importlib

from pipeline.hidden import exponential
from pipeline.hidden.neurons.neuron import Neuron
from pipeline.numerics import columnwise, warm_up
from pipeline.settings.kinds import NEURONS, SOLVERS
from pipeline.terms import learner
from pipeline.terms.dense.solvers.solver import Solver

gc.disable()
for module in "pipeline.jobs.plan", "pipeline.cluster.hardware", "pipeline.cluster.runner":
    importlib.import_module(module)
learner.kinds()
for name in SOLVERS:
    Solver.named(name)
for name in NEURONS:
    Neuron.named(name)
warm_up.load_scipy()
exponential.warm_up()
columnwise.warm_up()
# What is frozen is never scanned again: not in each fork, and not at exit.
gc.freeze()
gc.enable()
