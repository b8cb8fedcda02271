"""Where ids carry the target, new ids get a score of their own and a sound prediction."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from pipeline import Data, ELMClassifier, Fit, StoredModel
from pipeline.data.blocks import Blocks
from pipeline.fitting import ids
from pipeline.system.in_process import InProcess
from tests.exporting.test_export import assert_alike, exported

pytestmark = pytest.mark.filterwarnings("ignore:New to the model")
LAYER = {"neurons": 150, "weights": "gaussian", "activation": "relu", "solver": "exact"}


def readings(first=0, machines=200, spell="m{}".format):
    """Synthetic: each machine has a level by chance, and a width and depth that give it away."""
    random, numbers = np.random.default_rng(first), first + np.arange(machines).repeat(8)
    width, depth, level = random.normal(size=(3, machines)).repeat(8, axis=1)
    load = random.normal(size=len(numbers))
    inputs = {"machine": list(map(spell, numbers)), "width": width, "depth": depth, "load": load}
    return pd.DataFrame(inputs | {"y": 2 * level + load + 0.1 * random.normal(size=len(load))})


@pytest.mark.parametrize(
    ("frame", "found"),
    [
        (readings(), True),
        (readings(spell=int), True),
        (readings().assign(y=lambda f: f.load), False),
        (readings(spell=int).assign(y=lambda f: np.sin(f.machine / 15) + f.load / 9), False),
    ],
    ids=["text", "numbers", "ids that tell nothing", "a measurement"],
)
def test_only_ids_that_carry_the_target_are_found(posed, frame, found):
    raw = Blocks.of(Fit(), posed(frame.sample(frac=1, random_state=0)), None)
    assert bool(ids.carrying(InProcess(), raw, raw.problem.inputs())) == found


@pytest.mark.slow
@pytest.mark.parametrize(("spell", "grids"), [("m{}".format, 0), (int, 30)])
def test_new_ids_get_the_score_that_was_reported_for_them(run, tmp_path, spell, grids):
    old, new = readings(spell=spell), readings(1000, spell=spell)
    old.to_csv(file := tmp_path / "rows.csv", index=False)
    fit = run(Data(file), fit=Fit(**LAYER, grids=grids))["fit"]
    model = StoredModel(tmp_path / "result0.zarr")
    error = np.sqrt(np.mean((model.predict(new) - new.y) ** 2))
    assert fit["rmse"] < 0.6 * error < 0.6 * new.y.std()
    assert float(fit["unseen_rmse"]) == pytest.approx(error, rel=0.35)
    low, high = model.predict_interval(new, 0.9)
    assert np.mean((low <= new.y) & (new.y <= high)) > 0.7
    mixed = pd.concat([old[::20], new[::20]]).sample(frac=1, random_state=0)
    alone = [model.predict(mixed[i : i + 1])[0] for i in range(8)]
    np.testing.assert_allclose(model.predict(mixed)[:8], alone, atol=1e-9)
    session = exported(tmp_path / "result0.zarr")
    for rows in mixed, old[::20], new[::20]:
        assert_alike(session, model, rows)


def test_a_classifier_is_not_sure_of_new_ids():
    old, new = (frame.assign(y=frame.y > frame.load) for frame in (readings(), readings(1000)))
    model = ELMClassifier(**LAYER, probabilities=True).fit(old.drop(columns="y"), old.y)
    model = pickle.loads(pickle.dumps(model))
    assert log_loss(old.y, model.predict_proba(old.drop(columns="y"))) < 0.2
    assert log_loss(new.y, model.predict_proba(new.drop(columns="y"))) < 0.78
