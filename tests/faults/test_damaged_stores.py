"""Whatever happens to a file of a store, a command refuses it or gives the undamaged result."""

import itertools
import json
import random
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import zarr

from pipeline import Data, Fit, InputError, Reading, Replay, StoredModel, Workflow, run_workflow
from pipeline.reporting import page

pytestmark = pytest.mark.no_cluster

WORKFLOW = """
from pipeline import Data, Fit, Reading, Replay, Workflow

def workflow():
    fit = Fit(neurons=4, weights="gaussian", activation="sigmoid", solver="exact")
    steps = {"fit": fit, "replay": Replay(neurons=4)}
    return Workflow(Data("old.csv", reading=Reading(missing=["-999"])), steps)
"""


@pytest.fixture(scope="module")
def made(client, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("made"), np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "kind": rng.choice(["a", "b"], 400)})
    frame["y"] = np.where(frame["x"] + (frame["kind"] == "a") > 0.5, "yes", "no")
    frame.loc[::40, "x"] = -999
    frame[:300].to_csv(folder / "old.csv", index=False)
    frame[300:].to_csv(folder / "new.csv", index=False)
    (folder / "both.py").write_text(WORKFLOW)
    fit = Fit(neurons=4, weights="gaussian", activation="sigmoid", solver="exact")
    data = Data(str(folder / "old.csv"), reading=Reading(missing=["-999"]))
    workflow = Workflow(data, {"fit": fit, "replay": Replay(neurons=4)})
    run_workflow(workflow, client, folder / "m.zarr", cache_dir=folder / "cache", offline=True)
    return folder


@pytest.fixture
def uses(made, commands, tmp_path):
    """Each use of a copy of the store, as a function that gives its result, or None if refused."""
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)

    def command(result, line):
        status, out, err = commands(*line.split())
        assert status in (0, 2), err
        return None if status else result(out)

    def stored_model():
        try:
            return StoredModel("m.zarr").predict_proba(pd.read_csv("new.csv")).tolist()
        except InputError:
            return None

    def text_of(name):
        return lambda _: Path(name).read_text()

    def figures(out):
        return json.loads(out)["steps"]["replay"] | {"seconds": None}

    more = "--data new.csv --read missing=-999 --set neurons=4 start_from=m.zarr --json"
    return {
        "run": lambda: command(json.loads, "run both.py --out m.zarr --json"),
        "predict": lambda: command(
            text_of("p.csv"), "predict m.zarr --data new.csv --out p.csv --overwrite"
        ),
        "report": lambda: command(text_of("r.html"), "report m.zarr --out r.html"),
        "start_from": lambda: command(figures, f"run replay {more}"),
        "StoredModel": stored_model,
    }


def changed(content, rng):
    """Change a byte by one bit, so that JSON often still parses."""
    place = rng.choice([p for p, byte in enumerate(content) if byte not in b" \n"])
    return content[:place] + bytes([content[place] ^ 1 << rng.randrange(4)]) + content[place + 1 :]


def damaged(file, rng):
    """Lose the file, cut it short and change it, pausing after each. Then put it back."""
    content = file.read_bytes()
    file.unlink()
    yield "lost"
    file.write_bytes(content[: rng.randrange(len(content))])
    yield "cut short"
    file.write_bytes(changed(content, rng))
    yield "changed"
    file.write_bytes(content)


@pytest.mark.slow
def test_each_file_damaged_in_turn_is_refused_or_harmless(uses):
    """Every use meets each damage to a group's metadata. They take turns at the other files."""
    rng, turns = random.Random(0), itertools.cycle(uses)
    with patch.object(page, "_charts", lambda _: ""):  # their SVG has random ids
        whole = {name: use() for name, use in uses.items()}
        assert None not in whole.values()
        files = sorted(path for path in Path("m.zarr").rglob("*") if path.is_file())
        assert len(files) > 100
        for file in files:
            for damage in damaged(file, rng):
                for name in uses if len(file.parts) <= 3 else [next(turns)]:
                    assert uses[name]() in (None, whole[name]), f"{name}: {file} was {damage}"
        assert uses["run"]() == whole["run"]


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("zarr.json", '"-999"', '"-998"'),
        ("zarr.json", '"kind": "category"', '"kind": "cased"'),
        ("zarr.json", '"rows": 300', '"rows": 301'),
        ("zarr.json", '"activation": "sigmoid"', '"activation": "relu"'),
        ("fit/model/dense/zarr.json", '"activation": "sigmoid"', '"activation": "relu"'),
        ("fit/model/dense/zarr.json", '"gamma": 0.0', '"gamma": 0.5'),
        ("fit/model/zarr.json", '"objective": "indicators"', '"objective": "softmax"'),
        ("replay/state/zarr.json", '"table_rows": 300', '"table_rows": 301'),
    ],
)
def test_a_change_that_still_parses_is_refused_by_every_use(uses, file, before, after):
    path = Path("m.zarr", file)
    assert before in path.read_text()
    path.write_text(path.read_text().replace(before, after))
    assert {name: use() for name, use in uses.items()} == dict.fromkeys(uses)


def test_what_a_desktop_or_a_user_adds_is_no_damage(uses):
    whole = uses["StoredModel"]()
    zarr.open_group("m.zarr", mode="r+").attrs["owner"] = "me"
    for name in "._zarr.json", "fit/._zarr.json", "fit/Thumbs.db", "notes.txt":
        Path("m.zarr", name).write_bytes(b"\0")
    assert uses["StoredModel"]() == whole is not None


@pytest.mark.parametrize(
    ("file", "word"),
    [("fit/zarr.json", "sigmoid")]
    + [("zarr.json", f'"{key}":') for key in ("credit", "stated", "hardware", "reading", "sweep")],
)
def test_an_older_store_is_checked_too(commands, file, word):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/version-1.zip", "old.zarr")
    assert StoredModel("old.zarr").inputs
    path = Path("old.zarr", file)
    path.write_text(path.read_text().replace(word, word.upper()))
    status, _, err = commands("report", "old.zarr", "--out", "r.html")
    assert (status, "is damaged" in err) == (2, True)
