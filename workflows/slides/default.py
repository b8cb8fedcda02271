"""Our default dense layer, without grids, beside the slides' best model, on the same splits.

--data takes the other four sets: california, census-house, delta-elevators, computer-activity.
"""

from pipeline import Data, Fit, Sweep, Workflow


def workflow(neurons: int = Fit.neurons, repetitions: int = 20, seed: int = 0) -> Workflow:
    best = {"weights": "ternary", "plasticity": "cv", "solver": "exact"}
    sweep = Sweep(
        Fit(neurons=neurons, grids=0, seed=seed),
        {"model": {"default": {}, "ternary": best}},
        repetitions=repetitions,
    )
    return Workflow(Data("abalone"), {"default": sweep})
