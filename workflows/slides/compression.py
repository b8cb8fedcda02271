"""Compressive ELMs of several ranks beside exact ones of every size, on California housing."""

from collections.abc import Sequence

from pipeline import Data, Fit, Sweep, Workflow


def workflow(
    neurons: Sequence[int] = (50, 100, 200, 400, 600, 800, 1000),
    ranks: Sequence[int] = (50, 100, 200, 400, 600),
    sketch: str = "fjlt",
    repetitions: int = 20,
    precision: str = "float32",
    seed: int = 0,
) -> Workflow:
    compressive = {
        f"k = {rank}": {"solver": "halko", "sketch": sketch, "rank": rank} for rank in ranks
    }
    sweep = Sweep(
        Fit(weights="ternary", solver="exact", precision=precision, seed=seed),
        {"model": {"exact": {}, **compressive}, "neurons": neurons},
        repetitions=repetitions,
        plots=[
            ("neurons", "train_seconds"),
            ("neurons", "standardised_mse"),
            ("train_seconds", "standardised_mse"),
            ("test_seconds", "standardised_mse"),
        ],
    )
    return Workflow(Data("california"), {"compression": sweep})
