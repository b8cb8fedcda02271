"""Each loss beside LightGBM and glum: claims with exposure, quantiles, and the time of a fit.

python -m benchmarks.losses DATA

DATA has belgium.parquet, tables/california.parquet and tables/diamonds.parquet. Each is tested on
its last fifth. It needs the `peers` group, and exits with 1 if a goal is missed.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor, TweedieDistribution
from sklearn.compose import make_column_transformer
from sklearn.metrics import mean_pinball_loss
from sklearn.preprocessing import OneHotEncoder, SplineTransformer

from pipeline import Data, Fit, Reading
from pipeline.data.blocks import Blocks
from pipeline.data.judging import wild_targets
from pipeline.data.parsing import frames
from pipeline.data.problem import Problem
from pipeline.fitting.trainer import train
from pipeline.model.model import Model
from pipeline.numerics.arrays import HostArray
from pipeline.system.in_process import InProcess, thread_pool

_STOPPED = {"n_estimators": 1000, "num_leaves": 8, "learning_rate": 0.05, "min_child_samples": 200}
_LEVELS = 0.1, 0.9
_PINBALL, _COVERAGE, _TIME = 0.95, 0.02, 2.0
_TIMED = "squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie"
_RESAMPLINGS, _PROBED, _MONOTONE = 200, 10_000, 0.97
# A line of the result, and whether its goal is met.
Outcome = tuple[str, bool]


def read(path: Path) -> tuple[pd.DataFrame, int]:
    """Give a table with its text as categories, and the number of its training rows."""
    table = pd.read_parquet(path)
    texts = table.select_dtypes(exclude="number")
    return table.astype(dict.fromkeys(texts, "category")), len(table) * 4 // 5


def ours(frame: pd.DataFrame, rows: int, data: Data, step: Fit) -> tuple[HostArray, float]:
    """Fit the first rows, and give the others' predictions and the fit's seconds of CPU time."""
    model, others, seconds = fitted(frame, rows, data, step)
    return model.predictions(others), seconds


def fitted(frame: pd.DataFrame, rows: int, data: Data, step: Fit) -> tuple[Model, HostArray, float]:
    table = frames.table(frame, Reading(), None).judged()
    step, started = replace(step, test_rows=len(frame) - rows), time.process_time()
    problem = Problem.posed(table, replace(data, task="regression"))
    raw = Blocks.of(step, wild_targets.found(problem, step.sums_claims), None)
    with thread_pool() as pool:
        model = next(train(InProcess(pool), [step], raw)).model
    return model, np.asarray(table.held)[rows:], time.process_time() - started


def boosted(
    x: pd.DataFrame, y: HostArray, rows: int, start: HostArray | None, **loss: object
) -> dict[str, HostArray]:
    """Give LightGBM's scores for the test rows, at its defaults and stopped early."""
    found = {}
    for name, settings, end in ("LightGBM", {}, rows), ("stopped early", _STOPPED, rows * 9 // 10):
        model = lightgbm.LGBMRegressor(verbose=-1, n_jobs=1, **settings, **loss)
        given: dict[str, object] = {} if start is None else {"init_score": start[:end]}
        if settings:
            given["eval_set"] = [(x[end:rows], y[end:rows])]
            given["eval_init_score"] = None if start is None else [start[end:rows]]
            given["callbacks"] = [lightgbm.early_stopping(50, verbose=False)]
        scores = model.fit(x[:end], y[:end], **given).predict(x[rows:], raw_score=True)
        found[name] = scores + (0 if start is None else start[rows:])
    return found


def linear(x: pd.DataFrame, y: HostArray, rows: int, offset: HostArray, power: float) -> HostArray:
    """Give glum's predictions for the test rows, on splines of the numbers."""
    numbers = [name for name in x.select_dtypes("number") if x[name].nunique() > 2]
    design = make_column_transformer(
        (SplineTransformer(knots="uniform"), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    z = design.fit(x[:rows]).transform(x)
    penalty = 1e-4 * y[:rows].mean() ** (2 - power)
    model = GeneralizedLinearRegressor(
        family=TweedieDistribution(power), link="log", alpha=penalty, l1_ratio=0
    )
    model.fit(z[:rows], y[:rows], offset=offset[:rows])
    return np.asarray(model.predict(z[rows:], offset=offset[rows:]))


def deviances(y: HostArray, mean: HostArray, power: float) -> HostArray:
    if power == 1:
        return np.asarray(2 * (y * np.log((y + (y == 0)) / mean) - y + mean))
    a, b = 1 - power, 2 - power
    return np.asarray(2 * (y**b / (a * b) - y * mean**a / a + mean**b / b))


def claims(path: Path, target: str, loss: str, power: float) -> Iterator[Outcome]:
    """Compare the deviance explained. All take the exposure as an offset."""
    table, rows = read(path)
    x, y = table.drop(columns=["claims", "amount", "exposure"]), table[target].to_numpy(float)
    exposure = table["exposure"].to_numpy(float)
    start = np.log(exposure * y[:rows].sum() / exposure[:rows].sum())
    peers = {name: np.exp(s) for name, s in boosted(x, y, rows, start, objective=loss).items()}
    peers["glum"] = linear(x, y, rows, np.log(exposure), power)
    data = Data(target=target, exposure="exposure")
    given = table[[*x, "exposure", target]]
    own = ours(given, rows, data, Fit(loss=loss))[0][:, 0]
    y, exposure = y[rows:], exposure[rows:]
    rate = (y * exposure ** (1 - power)).sum() / (exposure ** (2 - power)).sum()
    plain = deviances(y, rate * exposure, power)
    each = {name: deviances(y, mean, power) for name, mean in {"ours": own, **peers}.items()}
    shares = {name: 1 - found.sum() / plain.sum() for name, found in each.items()}
    best, rng = max(peers, key=shares.__getitem__), np.random.default_rng(0)
    draws = (rng.integers(len(y), size=len(y)) for _ in range(_RESAMPLINGS))
    error = np.std([each[best][drawn].sum() / plain[drawn].sum() for drawn in draws])
    listed = ", ".join(f"{name} {share:.2%}" for name, share in shares.items())
    line = f"belgium, {target}, {loss}: {listed}; standard error {error:.2%}"
    yield line, shares["ours"] >= shares[best] - error * (power > 1)
    if loss == "poisson":
        model, tests, _ = fitted(given, rows, data, Fit(loss=loss, monotone={"bm": 1}))
        share = 1 - deviances(y, model.predictions(tests)[:, 0], power).sum() / plain.sum()
        probes = (np.where(given.columns == "bm", bm, tests[:_PROBED]) for bm in np.unique(x["bm"]))
        falls = int((np.diff([*map(model.predictions, probes)], axis=0) < 0).sum())
        line = f"The same, rising in bm: {share:.2%}, with {falls} violations on {_PROBED:,} rows"
        yield line, not falls and share >= _MONOTONE * shares[best]


def quantiles(path: Path) -> Iterator[Outcome]:
    """Compare a fit for each level with LightGBM's, and show one fit for both beside them."""
    table, rows = read(path)
    x, y = table.drop(columns="target"), table["target"].to_numpy(float)
    both = ours(table, rows, Data(target="target"), Fit(loss="quantile", quantile=_LEVELS))[0]
    for level, own in zip(_LEVELS, both.T, strict=True):
        alone = ours(table, rows, Data(target="target"), Fit(loss="quantile", quantile=level))[0]
        each = {"ours": alone[:, 0], "ours, both at once": own}
        each |= boosted(x, y, rows, None, objective="quantile", alpha=level)
        losses = {name: mean_pinball_loss(y[rows:], q, alpha=level) for name, q in each.items()}
        below = {name: np.mean(y[rows:] <= q) for name, q in each.items()}
        listed = ", ".join(f"{name} {losses[name]:.4g} ({below[name]:.3f})" for name in each)
        met = losses["ours"] <= _PINBALL * losses["LightGBM"]
        yield f"{path.stem}, {level}: {listed}", met and abs(below["ours"] - level) <= _COVERAGE


def times(path: Path) -> Outcome:
    table, rows = read(path)
    squared, *others = (ours(table, rows, Data(target="target"), Fit(loss=n))[1] for n in _TIMED)
    ratios = dict(zip(_TIMED[1:], np.divide(others, squared), strict=True))
    listed = ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    line = f"{path.stem}, CPU time over the squared error's {squared:.2f} s: {listed}"
    return line, max(ratios.values()) <= _TIME


def outcomes(folder: Path) -> Iterator[Outcome]:
    yield from claims(folder / "belgium.parquet", "claims", "poisson", 1)
    yield from claims(folder / "belgium.parquet", "amount", "tweedie", 1.5)
    for name in "california", "diamonds":
        yield from quantiles(folder / f"tables/{name}.parquet")
    yield times(folder / "tables/california.parquet")


def main(folder: str) -> int:
    missed = 0
    for line, met in outcomes(Path(folder)):
        print("met   " if met else "MISSED", line, flush=True)
        missed += not met
    return min(missed, 1)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
