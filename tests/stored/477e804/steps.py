"""The workflow behind most stores in stores.tar.xz. `kind` picks its data and its steps."""

from dataclasses import replace

from pipeline import Data, Fit, Reading, Replay, Sweep, Workflow

GRIDDED = Fit(neurons=12, grids=16, test_fraction=0.2)
DENSE = Fit(neurons=8, weights="gaussian", solver="exact", test_rows=60)
AUTO = Replay(neurons=6, window=50, predictions=True)
NO_Y, NO_KIND = Reading(ignore=["y"]), Reading(ignore=["kind"])

KINDS = {
    "solvers": (
        Data("numbers.csv", target="y", weight="w"),
        {
            "gridded": GRIDDED,
            "cos": replace(DENSE, activation="cos", scaling="robust"),
            "rbf": replace(DENSE, activation="rbf"),
            "refined": replace(DENSE, solver="compressive", rank=5, oversampling=2, refine=3),
            "linear": replace(GRIDDED, neurons=0),
        },
    ),
    "targets": (Data("numbers.csv", target=["y", "w"]), {"fit": GRIDDED}),
    "three": (
        Data("shop.csv", target="kind", reading=NO_Y),
        {"gridded": GRIDDED, "linear": DENSE},
    ),
    "two": (
        Data("classes.csv", target="kind", positive="no"),
        {"gridded": GRIDDED, "balanced": replace(GRIDDED, class_weights="balanced")},
    ),
    "groups": (Data("typed.parquet", target="kind", groups="batch"), {"fit": GRIDDED}),
    "timed": (
        Data("shop.csv", target="y", time="day", reading=NO_KIND),
        {"fit": replace(GRIDDED, folds=3), "replay": replace(AUTO, delay="1d")},
    ),
    "learners": (
        Data("classes.csv", target="kind"),
        {
            "growing": replace(AUTO, max_neurons=12, activation="sigmoid"),
            "delayed": replace(AUTO, delay=7, precision="float64"),
            "poster": replace(AUTO, learner="poster", activation="rbf"),
        },
    ),
    "regressions": (Data("numbers.csv", target="y"), {"auto": AUTO}),
    "sweeps": (
        Data("classes.csv", target="kind"),
        {"fits": Sweep(DENSE, {"grids": [0, 4]}, repetitions=2)},
    ),
}


def workflow(kind: str = "solvers", start_from: str | None = None) -> Workflow:
    data, steps = KINDS[kind]
    if start_from:
        replays = {name: step for name, step in steps.items() if isinstance(step, Replay)}
        steps = {name: replace(step, start_from=start_from) for name, step in replays.items()}
    return Workflow(data, steps)
