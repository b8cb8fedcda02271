"""The workflow of the examples beside this file. Those of past versions are never remade."""

from pipeline import Data, Fit, Replay, Sweep, Workflow


def workflow():
    fit = Fit(neurons=8, weights="gaussian", solver="exact", test_rows=100)
    steps = {"fit": fit, "replay": Replay(neurons=8), "sweep": Sweep(fit, {"neurons": [2, 4]})}
    return Workflow(Data("sea", rows=400), steps)
