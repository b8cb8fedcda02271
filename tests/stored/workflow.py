"""What made the examples beside this file, on synthetic rows. They are never made again."""

from pipeline import Data, Fit, Replay, Sweep, Workflow


def workflow():
    fit = Fit(neurons=8, weights="gaussian", solver="exact", test_rows=100)
    steps = {"fit": fit, "replay": Replay(neurons=8), "sweep": Sweep(fit, {"neurons": [2, 4]})}
    return Workflow(Data("sea", rows=400), steps)
