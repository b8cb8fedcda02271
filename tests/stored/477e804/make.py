"""Make the archives beside this file, from synthetic tables, with the code of commit 477e804.

    python make.py FOLDER    # in that commit's environment

They record what that release wrote and answered, and so are never made again by a later one. The
tables and the form of the records are those of ../c894cb9/make.py.
"""

import importlib.util
import json
import pickle
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import xarray as xr
from pipeline.fitting.gridding import sharing

from pipeline import ELMClassifier, ELMRegressor, OnlineRegressor, RandomFeatures, StoredModel

HERE = Path(__file__).resolve().parent
spec = importlib.util.spec_from_file_location("earlier", HERE.parent / "c894cb9" / "make.py")
earlier = importlib.util.module_from_spec(spec)
spec.loader.exec_module(earlier)
plain_answers, make_stores, shop = earlier.answers, earlier.make_stores, earlier.shop
FIRST, LATER = 700, earlier.LATER  # enough for a default fit to get grids

RUNS = {
    "fit": ("fit --data shop.csv --target y --read ignore=kind --set neurons=20", None),
    "alone": ("fit --data stairs.csv", None),
    "replay": earlier.RUNS["replay"],
    "susy": earlier.RUNS["susy"],
    **{
        kind: (f"steps.py --set kind={kind}", further)
        for kind, further in {
            **dict.fromkeys(["solvers", "targets", "three", "two", "groups", "sweeps"]),
            "timed": "--data shop-later.csv --target y --read ignore=kind",
            "learners": "--data classes-later.csv --target kind",
            "regressions": "--data numbers-grown.csv --target y",
        }.items()
    },
}
NEW_ROWS = {
    "shop-later.csv": ["fit", "alone", "replay", "three", "timed"],
    "classes-later.csv": ["two", "learners"],
    "numbers-later.csv": ["solvers", "targets", "regressions"],
    "typed-later.parquet": ["groups"],
    "susy.npy": ["susy"],
}


def answers(model, rows):
    found = plain_answers(model, rows)
    if isinstance(model, StoredModel) and "interval_scores" in model._record.dataset:
        found["interval"] = np.array(model.predict_interval(rows, 0.8)).tolist()
    return found


def stores(command):
    """Add a table that only grids can learn, a saved online learner, and pickled StoredModels."""
    table = shop(3000, 3)
    stairs = np.where(np.floor(table.a.clip(-2, 2) * 4) % 2, 1.0, -1.0) + table.b / 10
    table[["a", "b", "c", "gappy", "town"]].assign(y=stairs).to_csv("stairs.csv", index=False)
    sharing._CHEAP = 0  # otherwise only a large table gets grids alone
    make_stores(command)
    assert not xr.open_datatree("alone.zarr", engine="zarr")["fit"]["blend_dense"].any()
    records = json.loads(Path("expected.json").read_text())
    models = {
        name: {step: StoredModel(f"{name}.zarr", step) for step in then["models"]}
        for name, then in records.items()
    }
    joblib.dump(models, Path(sys.argv[1], "models.joblib.xz"))
    first, later = pd.read_csv("numbers.csv"), pd.read_csv("numbers-later.csv")
    learner = OnlineRegressor(neurons=6)
    learner.learn_many(first.drop(columns="y"), first.y)
    learner.save("online.zarr")
    learner.learn_many(later.drop(columns="y")[:40], later.y[:40])
    learner.predict_many(later.drop(columns="y")[40:]).to_csv("online-predicted.csv", index=False)


def estimators():
    whole = shop(FIRST + 2 * LATER, 2).astype({"town": "category"})
    first, later, new = whole[:FIRST], whole[FIRST:-LATER], whole[-LATER:]
    later.to_parquet("later.parquet", index=False)
    new.to_parquet("new.parquet", index=False)
    numbers = ["a", "b", "c", "gappy"]
    mixed = [*numbers, "member", "day", "town", "size", "code"]
    exact = {"neurons": 8, "weights": "gaussian", "solver": "exact"}
    cases = {}
    for task, kind, target in (
        ("regressor", ELMRegressor, "y"),
        ("classifier", ELMClassifier, "kind"),
    ):
        for stage in "fitted", "waiting", "settled", "weighted":
            cases[f"{task}-pandas-{stage}"] = kind(**exact), mixed, target
        cases[f"{task}-numpy-gridded"] = kind(**exact, grids=16), numbers, target
        cases[f"{task}-pandas-searched"] = kind(12, grids=16), mixed, target
    cases["classifier-pandas-balanced"] = (
        ELMClassifier(**exact, probabilities=True, class_weights="balanced"),
        mixed,
        "kind",
    )
    cases["targets-numpy-fitted"] = ELMRegressor(**exact), numbers, ["y", "w"]

    expected = {}
    for name, (model, columns, target) in cases.items():
        _, form, stage = name.split("-")

        def x(table, columns=columns, form=form):
            return table[columns].to_numpy() if form == "numpy" else table[columns]

        if stage in ("waiting", "settled"):
            classes = {"classes": ["low", "middle", "top"]} if target == "kind" else {}
            for batch in [first] if stage == "waiting" else [pd.concat([first] * 6), first[:50]]:
                model.partial_fit(x(batch), batch[target].to_numpy(), **classes)
        else:
            weights = first.w if stage == "weighted" else None
            model.fit(x(first), first[target].to_numpy(), sample_weight=weights)
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        record = {"columns": columns, "target": target, "saved": answers(model, x(new))}
        joblib.dump(model, f"{name}.joblib")
        if stage != "searched":
            model.partial_fit(x(later), later[target].to_numpy())
            record["continued"] = answers(model, x(new))
        expected[name] = record
    Path("expected.json").write_text(json.dumps(expected))
    features = RandomFeatures(6, activation="rbf", linear=True).fit(first[mixed])
    joblib.dump((features, mixed, features.transform(new[mixed])), "features.joblib")


if __name__ == "__main__":
    sys.argv[1] = Path(sys.argv[1]).resolve()
    vars(earlier).update(
        HERE=HERE,
        FIRST=FIRST,
        RUNS=RUNS,
        NEW_ROWS=NEW_ROWS,
        answers=answers,
        make_stores=stores,
        make_estimators=estimators,
    )
    earlier.main(sys.argv[1])
