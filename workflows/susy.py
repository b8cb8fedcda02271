"""SUSY: exact, compressive and default fits on all 18 inputs, and a replay on the 8 measured.

The fits give calibrated probabilities, and hold back the same rows. predict takes the best there.
"""

from dataclasses import replace

from pipeline import Data, Fit, Replay, Workflow


def workflow(
    rows: int | None = None,
    neurons: int = Fit.neurons,
    rank: int = 200,
    replay_neurons: int = 600,
    learner: str = "poster",
    precision: str = "float32",
    seed: int = 0,
) -> Workflow:
    data = Data("susy", target=0, rows=rows)
    exact = Fit(
        neurons=neurons,
        weights="ternary",
        solver="exact",
        probabilities=True,
        test_rows=max(1, rows // 10) if rows else None,  # None: the catalog's official split
        precision=precision,
        seed=seed,
    )
    replay = Replay(
        inputs=range(1, 9),
        neurons=replay_neurons,
        activation="rbf",
        learner=learner,
        precision=precision,
        seed=seed,
    )
    compressive = replace(exact, solver="compressive", rank=rank)
    auto = Fit(neurons=neurons, test_rows=exact.test_rows, seed=seed)
    steps: dict[str, Fit | Replay] = {
        "exact": exact,
        "compressive": compressive,
        "replay": replay,
        "auto": auto,
    }
    return Workflow(data, steps, added_steps=["auto"], added_settings=["probabilities"])
