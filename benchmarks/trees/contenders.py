"""Time an estimator's `fit` on rows in memory, with both cores, after a warm-up."""

import time
from typing import Any

import pipeline
from benchmarks.peers.measure import Measurement
from benchmarks.trees.cases import FEWEST_ROWS, Case

QUICK, NORMAL, BEST = EFFORTS = "quick", "normal", "best"
FORESTS = {f"lightgbm-{trees}": trees for trees in (25, 50, 100, 300, 1000)}
LIGHTGBM, CATBOOST = "lightgbm-100", "catboost"  # both at their defaults
EVERYONE = (*EFFORTS, *FORESTS, CATBOOST)
# A fit is repeated so often, while all its runs together have taken less than this.
_REPEATS, _REPEATING_SECONDS = 5, 3.0
_warm: set[str] = set()


def measure(who: str, training: Case, test: Case) -> Measurement:
    """Give the shortest time of a few fits, and the test error."""
    if who not in _warm:
        few = training.part(slice(FEWEST_ROWS))
        _estimator(who, few).fit(few.x, few.y)
        _warm.add(who)
    seconds: list[float] = []
    while len(seconds) < _REPEATS and sum(seconds) < _REPEATING_SECONDS:
        model, started = _estimator(who, training), time.perf_counter()
        model.fit(training.x, training.y)
        seconds.append(time.perf_counter() - started)
    return Measurement(min(seconds), test.error(model), {"all_seconds": seconds})


def _estimator(who: str, case: Case) -> Any:
    """The peers are imported here, after the limits on threads have left the environment."""
    kind = "Classifier" if case.classes else "Regressor"
    if who in EFFORTS:
        return getattr(pipeline, f"ELM{kind}")(effort=who)
    if who in FORESTS:
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(n_estimators=FORESTS[who], n_jobs=2, verbose=-1)
    import catboost

    categories = list(case.x.select_dtypes("category"))
    return getattr(catboost, f"CatBoost{kind}")(
        cat_features=categories, thread_count=2, verbose=False, allow_writing_files=False
    )
