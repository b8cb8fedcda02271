"""A workflow with a dense fit, a fit with grids and a replay, each in several tasks."""

from pipeline import Data, Fit, Replay, Workflow


def workflow():
    dense = {"neurons": 40, "weights": "ternary", "solver": "exact"}
    steps = {
        "dense": Fit(**dense),
        "grids": Fit(**dense, grids=8),
        "replay": Replay(neurons=20, partition_rows=8000),
    }
    return Workflow(Data("table.csv"), steps)
