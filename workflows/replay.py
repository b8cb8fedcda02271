"""Replay any table in file order. docs/reference/settings.md explains the parameters."""

from collections.abc import Sequence

from pipeline import Data, Replay, Workflow


def workflow(
    task: str = "auto",
    rows: int | None = None,
    inputs: Sequence[str | int] | None = None,
    neurons: int = 256,
    activation: str = "relu",
    weights: str = "gaussian",
    gamma: float | None = None,
    linear: bool = True,
    max_neurons: int | None = None,
    scaling: str = "running",
    inset: float = 0.0,
    warm_up: int | None = None,
    learner: str = "auto",
    recent_labels: bool = True,
    loss: str | None = None,
    update: str = "classical",
    rate: float | None = None,
    momentum: float | None = None,
    delay: int | str = 0,
    window: int = 1000,
    fading: float = 0.999,
    start_from: str | None = None,
    partition_rows: int | None = None,
    predictions: bool = False,
    precision: str = "float32",
    seed: int = 0,
    overlap: int | None = None,
    positive: str | float | None = None,
    time: str | int | None = None,
) -> Workflow:
    settings = dict(locals())
    data = Data(**{key: settings.pop(key) for key in ("task", "rows", "positive", "time")})
    return Workflow(data, {"replay": Replay(**settings)})
