"""The schema lists all that the code writes, and older stores mean what they meant."""

import json
import pickle
import shutil
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from pipeline import (
    Data,
    Fit,
    InputError,
    Reading,
    Replay,
    StoredModel,
    Sweep,
    Workflow,
    run_workflow,
)
from pipeline.data.column import Column, Form
from pipeline.hidden.layer import Layer
from pipeline.model import learner_state
from pipeline.numerics.moments import Moments
from pipeline.settings import described
from pipeline.store import identity, schema, zarr_tree
from pipeline.store.migrations import stores
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.ledger import RowLedger
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.stream_learner import StreamLearner
from pipeline.terms.dense.algebra.warp import Warp
from tests.stored.workflow import workflow


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/version-1.zip", tmp_path / "old.zarr")
    return tmp_path / "old.zarr"


@pytest.fixture
def again(old, client, tmp_path):
    """Run a workflow with the old store as its --out."""
    return lambda asked: run_workflow(asked, client, old, cache_dir=tmp_path / "c", offline=True)


@pytest.mark.parametrize(
    ("kind", "entries"),
    [(kind, schema.SETTINGS[kind.__name__]) for kind in (Data, Reading, Fit, Replay, Sweep)]
    + [(kind, schema.ESTIMATOR[kind.__name__.lower()]) for kind in (Column, Moments, Warp, Layer)]
    + [(Form, schema.FORM)],
)
def test_each_field_of_a_stored_class_is_listed(kind, entries):
    assert {field.name for field in fields(kind)} == set(entries)


def test_a_setting_that_an_older_store_lacks_means_its_default():
    """So an older replay goes on, and an older fit is finished, under today's defaults."""
    today = described(Workflow(Data(), {"replay": Replay()}))
    time = stores.as_understood_by({"format_version": 1}, today)["data"]["time"]  # auto was none
    for default in Fit(), Replay(), Reading(), Data(time=time), Sweep(Fit(), {}):
        for name, added in schema.SETTINGS[type(default).__name__].items():
            assert not added or getattr(default, name) == added.lacking


def leaves(path, value):
    if is_dataclass(value):
        for field in fields(value):
            yield from leaves(f"{path}.{field.name}", getattr(value, field.name))
    elif not isinstance(value, str | None):
        yield path


@pytest.mark.parametrize("classes", [None, 3])
@pytest.mark.parametrize(
    "step",
    [Replay(), Replay(learner="poster"), Replay(neurons=2000, recent_labels=False)],
)
def test_each_leaf_of_a_learner_is_listed(step, classes):
    state = StreamLearner(step, classes).start(np.zeros(2), np.ones(2))
    parts = {
        "learner": state,
        "tally": ScoreTally.empty(step, classes, 0),
        "ledger": RowLedger.after(0),
    }
    found = {leaf for name, part in parts.items() for leaf in leaves(name, part)}
    listed = learner_state.entries(state) | schema.LEAVES["tally"] | schema.LEAVES["ledger"]
    assert found == set(listed)


def test_all_that_a_run_writes_at_the_root_and_in_a_state_is_listed(run):
    tree = run(Data("sea", rows=300), replay=Replay(neurons=4))
    assert set(tree.attrs) == {*schema.ROOT, "checksum"}
    assert set(tree.attrs["data"]) == set(schema.DATA)
    assert set(tree.attrs["columns"][0]) == set(schema.COLUMN)
    assert set(tree.attrs["settings"]) == set(schema.SETTINGS["Workflow"])
    assert set(tree["replay/state"].attrs) == set(schema.STATE)


def test_reading_fills_in_what_an_older_store_lacks(old):
    written = json.loads((old / "zarr.json").read_text())["attributes"]
    assert "role" not in written["columns"][0]
    assert "overlap" not in written["settings"]["steps"]["replay"]
    root = zarr_tree.read(old, "it").attrs
    assert set(root["columns"][0]) == set(schema.COLUMN)
    assert set(root["settings"]["steps"]["replay"]) == set(schema.SETTINGS["Replay"])
    assert set(root["settings"]["steps"]["sweep"]["step"]) == set(schema.SETTINGS["Fit"])


@pytest.mark.parametrize(
    ("version", "asked", "finished"),
    [(1, None, True), (2, None, True), (2, 1000, True), (2, 999, False), (3, 1000, False)],
)
def test_up_to_version_2_a_size_that_equals_its_default_was_left_out(old, version, asked, finished):
    stored = zarr_tree.read(old, "it").attrs | {"format_version": version}
    stored["settings"]["steps"]["fit"] = described(
        Fit(sketch="gaussian" if version < 3 else "auto")
    )
    request = json.loads(json.dumps(stored))
    request["settings"]["steps"]["fit"] = described(Fit(neurons=asked))
    assert (identity.differences_from_store(stored, request) == []) == finished


@pytest.mark.parametrize(
    ("split", "refit", "finished"),
    [
        ({"test_fraction": 0.2}, True, True),  # as the fit workflow asks by default
        ({"test_rows": 9}, False, True),
        ({"test_rows": 9}, True, False),
    ],
)
def test_no_fit_up_to_version_2_learned_its_test_rows(old, split, refit, finished):
    tree = zarr_tree.read(old, "it")
    assert tree["fit"].attrs["refit"] is False
    (stored := tree.attrs)["settings"]["steps"]["fit"] = described(Fit(**split, sketch="gaussian"))
    request = json.loads(json.dumps(stored))
    request["settings"]["steps"]["fit"] = described(Fit(**split, refit=refit))
    assert (identity.differences_from_store(stored, request) == []) == finished


def test_a_store_of_version_1_measures_drift_by_its_scaling(old):
    rows = np.random.default_rng(0).uniform(0, 10, (500, 4))
    rows[:, 3] = rows[:, 0] + rows[:, 1] > 8
    for step in "fit", "replay":
        model = pickle.loads(pickle.dumps(StoredModel(old, step)))
        for factor in 1, 10:
            drift = model.evaluate(rows * [1, factor, 1, 1])["drift"].values()
            assert [column["flagged"] for column in drift] == [False, factor > 1, False]


def test_a_store_is_finished_without_a_step_that_its_workflow_declares_as_added(again):
    then = workflow()
    now = Workflow(then.data, {**then.steps, "later": Fit(neurons=3)}, added_steps=["later"])
    assert again(now) == again(then)
    with pytest.raises(InputError, match="the list of steps"):
        again(replace(now, added_steps=()))
    with pytest.raises(InputError, match=r"fit\.neurons was 8"):
        again(replace(now, steps=now.steps | {"fit": replace(then.steps["fit"], neurons=9)}))
    with pytest.raises(InputError, match="added_steps"):
        replace(now, added_steps=["other"])


def test_a_store_is_finished_without_a_setting_that_its_workflow_declares_as_added(again):
    then = workflow()
    steps = then.steps | {"fit": replace(then.steps["fit"], oversampling=3, neurons=9)}
    now = Workflow(then.data, steps, added_settings=["oversampling", "neurons"])
    with pytest.raises(InputError, match=r"this one: fit\.neurons was 8, and is 9\. "):
        again(now)
    with pytest.raises(InputError, match="added_settings"):
        replace(now, added_settings=["other"])


def test_heads_in_another_order_are_refused(old, run, monkeypatch):
    names = HeadBank.names
    monkeypatch.setattr(HeadBank, "names", lambda bank: names(bank)[::-1])
    with pytest.raises(InputError, match="has the heads linear"):
        run(Data("sea", rows=600), replay=Replay(neurons=8, start_from=old))
