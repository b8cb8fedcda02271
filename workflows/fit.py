"""Fit any table. docs/reference/settings.md explains the parameters."""

from collections.abc import Mapping, Sequence

from pipeline import Data, Fit, Workflow


def workflow(
    task: str = "auto",
    rows: int | None = None,
    weight: str | int | None = None,
    groups: str | int | None = None,
    test_data: str | None = None,
    inputs: Sequence[str | int] | None = None,
    neurons: int = Fit.neurons,
    activation: str = "auto",
    weights: str = "auto",
    scaling: str = "auto",
    gamma: float | None = None,
    linear: bool = True,
    plasticity: str | float | None = None,
    solver: str = "auto",
    time_budget: float | None = None,
    convergence: float | None = None,
    sketch: str = Fit.sketch,
    rank: int | str = Fit.rank,
    tolerance: float = Fit.tolerance,
    oversampling: int = Fit.oversampling,
    power_iterations: int = Fit.power_iterations,
    penalty: float | None = None,
    loo_rows: int | str = Fit.loo_rows,
    class_weights: str | Mapping[str | float, float] | None = None,
    probabilities: bool = False,
    noise_inputs: int = 0,
    test_fraction: float | None = None,
    test_rows: int | None = None,
    catalog_split: bool = False,
    precision: str = "auto",
    tf32: bool = False,
    seed: int = 0,
    grids: int | str | None = None,
    refine: int = Fit.refine,
    positive: str | float | None = None,
    time: str | int | None = "auto",
    test_after: str | float | None = None,
    folds: int | None = None,
    keep_wild: bool = False,
    loss: str = "auto",
    effort: str = Fit.effort,
    refit: bool | None = None,
    monotone: Mapping[str, int] | None = None,
    lags: str | int | Sequence[str | int] | None = None,
    horizon: str | int = "auto",
    series: str | int | Sequence[str | int] | None = None,
    threshold: float | str | Mapping[str, float] | None = None,
    quantile: float | Sequence[float] = Fit.quantile,
    tweedie_power: float = Fit.tweedie_power,
    exposure: str | int | None = None,
    offset: str | int | None = None,
    start_from: str | None = None,
) -> Workflow:
    settings = dict(locals())
    of_data = ("task", "rows", "weight", "groups", "test_data", "positive", "time", "series")
    data = Data(**{key: settings.pop(key) for key in (*of_data, "exposure", "offset")})
    splits = test_fraction, test_rows, test_data, test_after, start_from
    if not settings.pop("catalog_split") and all(split is None for split in splits):
        settings |= {"test_fraction": 0.2, "refit": refit is not False}
    return Workflow(data, {"fit": Fit(**settings)})
