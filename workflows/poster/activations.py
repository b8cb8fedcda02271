"""The poster's table of activation functions on SUSY's 8 measured inputs, with its own settings.

The poster does not print its update rule. docs/papers.md explains the reading taken here.
"""

from typing import Any

from pipeline import Data, Replay, Sweep, Workflow

LAYERS: dict[str, dict[str, Any]] = {
    "sigmoid": {"activation": "sigmoid", "neurons": 20, "rate": 0.61},
    "ReLU": {"activation": "relu", "neurons": 20, "rate": 0.61},
    "incremental ReLU": {"activation": "incremental_relu", "neurons": 20, "rate": 0.91},
    **{
        f"RBF {gamma:g}": {"activation": "rbf", "neurons": 600, "gamma": gamma, "rate": 0.71}
        for gamma in (0.001, 0.01, 0.1, 1, 10)
    },
}
PUBLISHED = {"sigmoid": 0.6728, "ReLU": 0.7484, "incremental ReLU": 0.7480, "any RBF": 0.7763}


def workflow(
    rows: int | None = None,
    scaling: str = "none",
    loss: str = "squared",
    repetitions: int = 5,
    seed: int = 0,
) -> Workflow:
    replay = Replay(
        inputs=range(1, 9),
        linear=False,
        scaling=scaling,
        warm_up=1000,  # RBF centres need the range, and all layers are scored on the same rows
        learner="poster",
        loss=loss,
        update="decay",
        momentum=1,
        seed=seed,
    )
    sweep = Sweep(
        replay,
        {"layer": LAYERS},
        repetitions=repetitions,
        plots=[("rows_seen", "cumulative_accuracy")],
        quoted={
            "susy": PUBLISHED,
            "susy-sample": {f"{layer}, all of SUSY": value for layer, value in PUBLISHED.items()},
        },
    )
    return Workflow(Data("susy", target=0, rows=rows), {"activations": sweep})
