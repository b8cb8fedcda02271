"""A pickle names only public classes, and its copy behaves as the original does."""

import pickle
import pickletools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import ELMClassifier, ELMRegressor, InputError, StoredModel


def rows(count, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"a": rng.normal(size=count), "kind": rng.choice(["u", "v"], count)})
    return x, (x["a"] + (x["kind"] == "u") + rng.normal(size=count) > 0.5).to_numpy(int)


def copied(model):
    """Pickle and load a model, and check the classes that the pickle names."""
    content = pickle.dumps(model, protocol=3)  # which writes each name beside its opcode
    names = {name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL"}
    others = {name for name in names if not name.startswith(("numpy", "collections Counter"))}
    assert others == {f"pipeline {type(model).__name__}"}
    return pickle.loads(content)


@pytest.mark.parametrize("kind", [ELMRegressor, ELMClassifier])
@pytest.mark.parametrize("stage", ["fitted", "waiting", "continued", "solved"])
def test_a_copy_of_an_estimator_predicts_and_learns_the_same(kind, stage):
    weights = {"class_weights": "balanced"} if kind is ELMClassifier else {}
    model = kind(6, solver="exact", weights="gaussian", scaling="robust", **weights)
    if stage == "waiting":
        model.partial_fit(*rows(200, 0), *[[0, 1]] * (kind is ELMClassifier))
    else:
        model.fit(*rows(200, 0))
    if stage in ("continued", "solved"):
        model.partial_fit(*rows(50, 1))
    x, method = rows(30, 2)[0], "predict_proba" if kind is ELMClassifier else "predict"
    if stage == "solved":
        model.predict(x)
    copy = copied(model)
    for _ in range(2):
        np.testing.assert_array_equal(getattr(copy, method)(x), getattr(model, method)(x))
        for each in model, copy:
            each.partial_fit(*rows(50, 3))


@pytest.mark.parametrize("step", ["fit", "replay"])
def test_a_copy_of_a_stored_model_needs_no_store(tmp_path, step):
    shutil.unpack_archive(Path(__file__).parents[1] / "stored/version-2.zip", tmp_path / "m.zarr")
    model, x = StoredModel(tmp_path / "m.zarr", step), np.arange(30.0).reshape(10, 3) / 3
    shutil.rmtree(tmp_path / "m.zarr")
    np.testing.assert_array_equal(copied(model).predict_proba(x), model.predict_proba(x))


def test_a_pickle_from_a_newer_release_is_refused():
    state = ELMRegressor(3).fit(*rows(50, 0)).__getstate__()
    state["version"] += 1
    with pytest.raises(InputError, match="newer release"):
        ELMRegressor().__setstate__(state)
