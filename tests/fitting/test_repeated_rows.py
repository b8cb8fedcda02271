"""Copies of a row stay on one side of every split, and rows that repeat by chance do not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pipeline import Data, ELMClassifier, Fit
from pipeline.data.blocks import Blocks
from pipeline.data.splitting.held_back import HeldBack
from pipeline.data.splitting.repeats import copied_columns

RECALLING = {"neurons": 300, "weights": "gaussian", "activation": "relu", "solver": "exact"}


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 4)).round(2), columns=list("abcd"))
    return frame.assign(y=random.random(rows) < 0.5)


def repeated(frame, times):
    return pd.concat([frame] * times).sample(frac=1, random_state=0).reset_index(drop=True)


def few_values(rows, flipped):
    random = np.random.default_rng(0)
    town, size = random.integers(30, size=rows), random.integers(3, size=rows)
    y = (town % 2 == 0) ^ (random.random(rows) < flipped)
    return pd.DataFrame({"town": [f"t{t}" for t in town], "a": town // 3, "b": size, "y": y})


def side(raw, test):
    rows = [raw.table_rows(block, test=test) for block in raw.holding(test=test)]
    return {tuple(row) for row in np.concatenate(rows)}


def oversampled():
    frame = noise(3000).assign(y=np.arange(3000) < 4)
    return pd.concat([frame, frame[:4], frame[:4]])


@pytest.mark.parametrize(
    ("frame", "copies"),
    [
        (repeated(noise(200), 2), True),
        (repeated(noise(40), 30), True),
        (
            repeated(noise(200), 2).assign(
                row_id=lambda f: 7 * f.index[::-1], y=lambda f: f.pop("y")
            ),
            True,
        ),
        (oversampled(), True),
        (pd.concat([noise(2000), noise(2000)[:2]]), False),
        (few_values(2000, 0), False),
        (few_values(200, 0.2), False),
    ],
)
def test_copies_are_told_from_chance(posed, frame, copies):
    assert bool(copied_columns(posed(frame, target="y"))) == copies


@pytest.mark.parametrize("step", [Fit(), Fit(test_fraction=0.5), Fit(test_rows=100)])
def test_no_row_is_on_both_sides(posed, step):
    frame = repeated(noise(300), 3).astype(float)
    frame.loc[::50, "y"] = np.nan
    raw = Blocks.of(step, posed(frame), None)
    train, test = side(raw, False), side(raw, True)
    assert not train & test
    assert len(train | test) == len(frame.dropna().drop_duplicates())
    assert step.test_rows in (None, raw.split.test_rows)
    [block] = raw.holding(test=False)
    rows = raw.table_rows(block, test=False)
    held = HeldBack.like_the_test(raw).of(raw, block, rows)[0]
    assert held.any()
    assert not {*map(tuple, rows[held])} & {*map(tuple, rows[~held])}


def test_a_file_of_test_rows_takes_its_copies_out_of_training(posed):
    problem = posed(noise(300))
    raw = Blocks.of(Fit(), replace(problem, test=posed(noise(300)[:60]).table), None)
    assert (raw.split.train_rows, raw.split.test_rows) == (240, 60)
    assert not side(raw, False) & side(raw, True)


@pytest.mark.slow
def test_repeated_noise_scores_no_better_than_chance(run, tmp_path):
    repeated(noise(400), 3).to_csv(file := tmp_path / "rows.csv", index=False)
    fit = run(Data(file), fit=Fit(**RECALLING, folds=3))["fit"]
    assert max(fit["auc"], fit["cv_auc"]) < 0.65
    assert fit.attrs["split_rule"] == "row values"


@pytest.mark.parametrize("grids", [0, 20])
def test_a_model_of_repeated_noise_is_not_sure_of_new_rows(grids):
    old, new = repeated(noise(300), 4), noise(300, seed=1)
    model = ELMClassifier(**RECALLING, probabilities=True, grids=grids)
    chances = model.fit(old.drop(columns="y"), old.y).predict_proba(new.drop(columns="y"))
    assert -np.log(chances[np.arange(300), new.y.astype(int)]).mean() < 0.75
