"""The workflow behind most stores in stores.tar.xz. `kind` picks its data and its steps."""

from dataclasses import replace

from pipeline import Data, Fit, Replay, Sweep, Workflow

EXACT = Fit(neurons=8, weights="gaussian", solver="exact", test_rows=60)
RANDOM = replace(EXACT, test_rows=None, test_fraction=0.2)
SKETCHED = replace(EXACT, solver="compressive", rank=5, oversampling=2)
AUTO = Replay(neurons=6, window=50, predictions=True)
POSTER = replace(AUTO, learner="poster")

KINDS = {
    "solvers": (
        Data("numbers.csv", target="y", weight="w"),
        {
            "exact": replace(RANDOM, weights="orthogonal", activation="relu", precision="float64"),
            "preconditioned": replace(EXACT, solver="preconditioned", activation="rbf"),
            "compressive": replace(SKETCHED, weights="ternary", power_iterations=1),
            "fjlt": replace(SKETCHED, sketch="fjlt", rank="auto", plasticity="off"),
            "srht": replace(SKETCHED, sketch="srht", plasticity=0.2, linear=False),
            "sparse": replace(SKETCHED, sketch="sparse", scaling="robust"),
            "pruned": replace(EXACT, solver="pruned", rank=6, weights="binary"),
            "pinv": replace(EXACT, solver="pinv", weights="pairs"),
            "op": replace(EXACT, solver="op", plasticity="cv"),
            "trop": replace(EXACT, solver="trop"),
            "linear": replace(EXACT, neurons=0, penalty=0.5),
        },
    ),
    "targets": (Data("numbers.csv", target=["y", "w"]), {"fit": RANDOM}),
    "groups": (
        Data("typed.parquet", target="kind", groups="batch"),
        {
            "fit": RANDOM,
            "calibrated": replace(RANDOM, probabilities=True, class_weights="balanced"),
        },
    ),
    "nominal": (
        Data("nominal.arff", target="kind"),
        {"fit": replace(EXACT, probabilities=True), "replay": AUTO},
    ),
    "learners": (
        Data("classes.csv", target="kind"),
        {
            "growing": replace(AUTO, max_neurons=12, activation="sigmoid"),
            "delayed": replace(AUTO, delay=7, precision="float64"),
            "range": replace(POSTER, scaling="range", warm_up=40, activation="rbf", inset=0.1),
            "incremental": replace(POSTER, activation="incremental_relu", update="decay"),
            "squared": replace(POSTER, loss="squared", scaling="none", weights="ternary"),
        },
    ),
    "regressions": (
        Data("numbers.csv", target="y"),
        {"auto": replace(AUTO, recent_labels=False), "poster": replace(POSTER, delay=3)},
    ),
    "sweeps": (
        Data("classes.csv", target="kind"),
        {
            "fits": Sweep(
                EXACT, {"neurons": [2, 4]}, repetitions=2, plots=[("neurons", "accuracy")]
            ),
            "replays": Sweep(Replay(neurons=4), {"learner": ["auto", "poster"]}),
        },
    ),
}


def workflow(kind: str = "solvers", start_from: str | None = None) -> Workflow:
    data, steps = KINDS[kind]
    if start_from:
        replays = {name: step for name, step in steps.items() if isinstance(step, Replay)}
        steps = {name: replace(step, start_from=start_from) for name, step in replays.items()}
    return Workflow(data, steps)
