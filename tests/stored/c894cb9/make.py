"""Make the archives beside this file, from synthetic tables, with the code of commit c894cb9.

    python make.py FOLDER    # in that commit's environment

They record what that release wrote and answered, and so are never made again by a later one.
"""

import contextlib
import importlib
import io
import json
import pickle
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import xarray as xr
from distributed import LocalCluster
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pipeline import ELMClassifier, ELMRegressor, StoredModel

HERE = Path(__file__).resolve().parent
FIRST, LATER = 300, 80  # the rows of each table, and of the one that follows it
SHOP = "--data shop.csv --read cased=code --target"
# For each store: its command, and the arguments that turn that into its continuation.
RUNS = {
    "fit": (f"fit {SHOP} y --read ignore=kind", None),
    "replay": (f"replay {SHOP} kind --set neurons=16 predictions=true", "--data shop-later.csv"),
    "plain-fit": ("fit --data classes.csv --set neurons=20", None),
    "plain-replay": ("replay --data classes.csv", "--data classes-grown.csv"),
    "susy": ("susy --data susy-synthetic --set rows=500 neurons=12 rank=5 replay_neurons=8", None),
    "solvers": ("steps.py --set kind=solvers", None),
    "targets": ("steps.py --set kind=targets", None),
    "groups": ("steps.py --set kind=groups", None),
    "nominal": ("steps.py --set kind=nominal", "--data nominal-later.arff --target kind"),
    "learners": ("steps.py --set kind=learners", "--data classes-later.csv --target kind"),
    "regressions": ("steps.py --set kind=regressions", "--data numbers-grown.csv --target y"),
    "sweeps": ("steps.py --set kind=sweeps", None),
}
NEW_ROWS = {
    "shop-later.csv": ["fit", "replay"],
    "classes-later.csv": ["plain-fit", "plain-replay", "learners"],
    "numbers-later.csv": ["solvers", "targets", "regressions"],
    "typed-later.parquet": ["groups"],
    "nominal-later.arff": ["nominal"],
    "susy.npy": ["susy"],
}


def shop(rows, seed):
    """Make a synthetic table with every kind of column. Only its first half has gaps in `size`."""
    random = np.random.default_rng(seed)
    a, b, c, gappy = random.normal(size=(4, rows)).round(3)
    table = pd.DataFrame({"order_id": 1000 + np.arange(rows), "a": a, "b": b, "c": c})
    table["gappy"] = np.where(random.random(rows) < 0.1, np.nan, gappy)
    table["member"] = random.random(rows) < 0.4
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) * 7, "h")
    table["town"] = random.choice(["Oslo", "Lima", "Pune"], rows)
    table["code"] = random.choice(["ab", "AB", "cd"], rows)
    table["size"] = random.choice(["small", "large"], rows)
    table.loc[: rows // 2 : 13, "size"] = None
    table["batch"] = np.arange(rows) % 25
    table["w"] = (1 + np.abs(c) + random.random(rows)).round(3)
    signal = np.sin(2 * a) + b + (table.town == "Lima") - (table.code == "AB") + table.member / 2
    table["y"] = (signal + 0.1 * random.normal(size=rows)).round(3)
    table["kind"] = np.array(["low", "middle", "top"])[np.digitize(table.y, [-0.4, 0.8])]
    return table


def write_tables():
    whole = shop(FIRST + LATER, 0)
    two = whole.assign(kind=np.where(whole.y > 0.2, "yes", "no"))
    for suffix, rows in ("", slice(FIRST)), ("-later", slice(FIRST, None)), ("-grown", slice(None)):
        table = whole[rows]
        table[["a", "b", "c", "w", "y"]].to_csv(f"numbers{suffix}.csv", index=False)
        two[rows][["a", "b", "c", "kind"]].to_csv(f"classes{suffix}.csv", index=False)
        if suffix == "-grown":
            continue
        table.drop(columns=["batch", "w"]).to_csv(f"shop{suffix}.csv", index=False)
        typed = table[["a", "b", "gappy", "member", "day", "town", "batch", "kind"]]
        typed.astype({"town": "category"}).to_parquet(f"typed{suffix}.parquet", index=False)
        Path(f"nominal{suffix}.arff").write_text(
            "@relation synthetic\n@attribute a numeric\n@attribute b numeric\n"
            "@attribute town {Oslo,Lima,Pune}\n@attribute kind {yes,no}\n@data\n"
            + two[rows][["a", "b", "town", "kind"]].to_csv(index=False, header=False)
        )
    whole[FIRST:].to_parquet("rows.parquet", index=False)
    np.save("susy.npy", np.random.default_rng(1).normal(size=(20, 18)).round(2))


def answers(model, rows):
    found = {"prediction": model.predict(rows).tolist()}
    if hasattr(model, "classes_") or getattr(model, "classes", None) is not None:
        found["probability"] = model.predict_proba(rows).tolist()
    return found


def make_stores(command):
    write_tables()
    shutil.copy(HERE / "steps.py", ".")
    expected = {}
    for name, (line, further) in RUNS.items():
        store, arguments = f"{name}.zarr", line.split()
        summary = command("run", *arguments, "--out", store)
        record = expected[name] = {"arguments": arguments, "steps": summary["steps"], "models": {}}
        for figures in summary["steps"].values():
            figures.pop("figure", None)  # an absolute path
        tree = xr.open_datatree(store, engine="zarr")
        record["variables"] = {node.path: sorted(node.variables) for node in tree.subtree}
        for file in (file for file, names in NEW_ROWS.items() if name in names):
            rows = np.load(file) if name == "susy" else pd.read_parquet("rows.parquet")
            for step in summary["steps"]:
                model = StoredModel(store, step)
                record["models"][step] = answers(model, rows) | {
                    "inputs": list(model.inputs),
                    "classes": None if model.classes is None else model.classes.tolist(),
                    "calibrated": tree[step].attrs.get("link") == "calibrated",
                }
            record["new_rows"] = file
            command("predict", store, "--data", file, "--out", f"{name}-predicted.csv")
        if further:
            going_on = [*arguments, *further.split(), "--set", f"start_from={store}"]
            record["continued"] = continued(command, going_on)
        if name == "susy":
            Path("susy-replay.py").write_text(SUSY_REPLAY)
            record["continued"] = continued(command, ["susy-replay.py"])
        print(name, file=sys.stderr)
    Path("expected.json").write_text(json.dumps(expected))


# The bundled workflow has no start_from, so its replay goes on in a workflow of its own.
SUSY_REPLAY = """from pipeline import Data, Replay, Workflow


def workflow():
    layer = {"inputs": range(1, 9), "neurons": 8, "activation": "rbf"}
    replay = Replay(**layer, learner="poster", start_from="susy.zarr", predictions=True)
    return Workflow(Data("susy-synthetic", target=0, rows=600), {"replay": replay})
"""


def continued(command, arguments):
    if arguments[0] == "replay":
        arguments = [*arguments, "predictions=true"]
    steps = command("run", *arguments, "--out", "continued.zarr")["steps"]
    tree = xr.open_datatree("continued.zarr", engine="zarr").load()
    shutil.rmtree("continued.zarr")
    for step, figures in steps.items():
        name = "probability" if "probability" in tree[step] else "prediction"
        figures["answers"] = {name: tree[step][name].values.astype(float).round(6).tolist()}
    return {"arguments": arguments, "steps": steps}


def make_estimators():
    """Settling takes 4,096 rows, which are 300 repeated. The tests need only the later ones."""
    whole = shop(FIRST + 2 * LATER, 2).astype({"town": "category"})
    first, later, new = whole[:FIRST], whole[FIRST:-LATER], whole[-LATER:]
    later.to_parquet("later.parquet", index=False)
    new.to_parquet("new.parquet", index=False)
    numbers = ["a", "b", "c", "gappy"]
    mixed = [*numbers, "member", "day", "town", "size"]
    exact = {"neurons": 8, "weights": "gaussian", "solver": "exact"}
    cases = {}
    for task, kind, target in (
        ("regressor", ELMRegressor, "y"),
        ("classifier", ELMClassifier, "kind"),
    ):
        for form, columns in ("numpy", numbers), ("pandas", mixed):
            for stage in "fitted", "waiting", "settled":
                cases[f"{task}-{form}-{stage}"] = kind(**exact), columns, target
        cases[f"{task}-numpy-searched"] = kind(neurons=12), numbers, target
        piped = make_pipeline(StandardScaler(), kind(**exact))
        cases[f"{task}-numpy-pipeline"] = piped, numbers, target
    cases["targets-numpy-fitted"] = ELMRegressor(**exact), numbers, ["y", "w"]
    cases["whole-numpy-fitted"] = ELMClassifier(**exact), numbers, "batch"
    sketched = ELMRegressor(8, activation="rbf", weights="gaussian", solver="compressive", rank=5)
    cases["regressor-pandas-compressive"] = sketched, mixed, "y"
    calibrated = ELMClassifier(**exact, probabilities=True, class_weights={"top": 2})
    cases["classifier-pandas-calibrated"] = calibrated, mixed, "kind"

    expected = {}
    for name, (model, columns, target) in cases.items():
        _, form, stage = name.split("-")

        def x(table, columns=columns, form=form):
            return table[columns].to_numpy() if form == "numpy" else table[columns]

        if stage in ("waiting", "settled"):
            classes = {"classes": ["low", "middle", "top"]} if target == "kind" else {}
            for batch in [first] if stage == "waiting" else [pd.concat([first] * 14), first[:50]]:
                model.partial_fit(x(batch), batch[target].to_numpy(), **classes)
        else:
            model.fit(x(first), first[target].to_numpy())
        # A prediction leaves its model in the estimator, so one copy is saved before and one after.
        Path(f"{name}.pickle").write_bytes(pickle.dumps(model))
        record = {"columns": columns, "target": target, "saved": answers(model, x(new))}
        joblib.dump(model, f"{name}.joblib")
        if stage in ("fitted", "waiting", "settled"):
            model.partial_fit(x(later), later[target].to_numpy())
            record["continued"] = answers(model, x(new))
        expected[name] = record
    Path("expected.json").write_text(json.dumps(expected))


@contextlib.contextmanager
def archived(archive):
    """Work in an empty folder, and pack what is left in it, without owners or times."""

    def plain(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield
        with tarfile.open(archive, "w:xz", preset=9) as packed:
            for path in sorted(Path().iterdir()):
                packed.add(path, filter=plain)


def main(folder):
    with archived(folder / "estimators.tar.xz"):
        make_estimators()
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    with cluster, tempfile.TemporaryDirectory() as cache, archived(folder / "stores.tar.xz"):
        shared = ["--offline", "--cache-dir", cache, "--scheduler", cluster.scheduler_address]

        def command(name, *arguments):
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                status = importlib.import_module(f"pipeline.{name}").main(
                    [*arguments, *shared, "--json"]
                )
            assert status == 0, arguments
            return json.loads(printed.getvalue())

        make_stores(command)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
