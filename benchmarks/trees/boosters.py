"""LightGBM and CatBoost learn from the rows that our fit gets, and are tested on the same rows."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.peers.measure import Measurement
from benchmarks.trees.cases import CATBOOST, LIGHTGBM, STRONGER, Case
from pipeline.data.problem import Problem
from pipeline.data.sources.places import Places
from pipeline.data.sources.source import Source
from pipeline.data.splitting import arranging
from pipeline.numerics.arrays import HostArray

_CORES = 2
_MANY_ROWS = 100_000


@dataclass(frozen=True)
class Sides:
    """These are a case's training and test rows. Categories and classes are numbered from 0."""

    x: pd.DataFrame
    y: HostArray
    test_x: pd.DataFrame
    test_y: HostArray
    categories: list[int]  # the positions of such inputs
    classes: int | None

    @classmethod
    def of(cls, case: Case, places: Places) -> "Sides":
        source = Source.of(case.data, places)
        posed = Problem.posed(source.loaded().table, source.with_defaults(case.data))
        problem, split = arranging.arranged(case.step, posed, None)
        x = pd.DataFrame(problem.table.read(range(problem.rows)))
        y = x.pop(problem.targets[0]).to_numpy()
        if problem.classes:
            y = np.unique(y, return_inverse=True)[1]
        text = [column for column in x if problem.table.columns[column].text]
        for column in text:
            x[column] = pd.factorize(x[column], use_na_sentinel=False)[0]
        categories, test = list(map(x.columns.get_loc, text)), split.is_test(range(problem.rows))
        return cls(x[~test], y[~test], x[test], y[test], categories, problem.class_count)

    def error(self, model: Any) -> float:
        """Give 1 - AUC for two classes, 1 - accuracy for more, or RMSE over the deviation."""
        if self.classes == 2:
            return 1 - float(roc_auc_score(self.test_y, model.predict_proba(self.test_x)[:, 1]))
        if self.classes:
            return 1 - float(accuracy_score(self.test_y, model.predict(self.test_x)))
        return float(np.sqrt(1 - r2_score(self.test_y, model.predict(self.test_x))))


def run(peer: str, case: Case, places: Places) -> Measurement:
    """Time a peer's fit and test, without its import or the reading of the rows."""
    sides = Sides.of(case, places)
    if peer == CATBOOST:
        import catboost as library
    else:
        import lightgbm as library
    fit = {LIGHTGBM: _lightgbm, STRONGER: _stronger, CATBOOST: _catboost}[peer]
    started = time.perf_counter()
    error = sides.error(fit(library, sides))
    details = {"version": library.__version__, "test_rows": len(sides.test_y)}
    return Measurement(time.perf_counter() - started, error, details)


def _lightgbm(lightgbm: Any, sides: Sides) -> Any:
    kind = lightgbm.LGBMClassifier if sides.classes else lightgbm.LGBMRegressor
    model = kind(n_jobs=_CORES, verbose=-1)
    return model.fit(sides.x, sides.y, categorical_feature=sides.categories)


def _stronger(lightgbm: Any, sides: Sides) -> Any:
    """Grow more and larger trees, until a tenth of the training rows says to stop."""
    kind = lightgbm.LGBMClassifier if sides.classes else lightgbm.LGBMRegressor
    model = kind(
        n_estimators=1000,
        learning_rate=0.07,
        num_leaves=255 if len(sides.y) > _MANY_ROWS else 63,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.8,
        reg_lambda=1,
        early_stopping_round=30,
        n_jobs=_CORES,
        verbose=-1,
    )
    x, held_x, y, held_y = train_test_split(sides.x, sides.y, test_size=0.1, random_state=0)
    return model.fit(x, y, eval_X=held_x, eval_y=held_y, categorical_feature=sides.categories)


def _catboost(catboost: Any, sides: Sides) -> Any:
    kind = catboost.CatBoostClassifier if sides.classes else catboost.CatBoostRegressor
    model = kind(thread_count=_CORES, verbose=False, allow_writing_files=False)
    return model.fit(sides.x, sides.y, cat_features=sides.categories)
