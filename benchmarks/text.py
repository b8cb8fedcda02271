"""Free text beside TF-IDF and CatBoost, and the time and memory of ten times as many texts.

python -m benchmarks.text peers FILE...
python -m benchmarks.text rows

Each FILE is Parquet with its `target`, and is tested on its last fifth. `peers` needs the group of
that name. It exits with 1 if a goal is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from pipeline import ELMClassifier, ELMRegressor, Reading
from pipeline.data.parsing import frames

_OURS, _TIMED = "ours", "TF-IDF, LightGBM"
_ROWS, _MOST_TIME, _MOST_MEMORY = (100_000, 1_000_000), 11, 2**30
_WORDS, _TEXT_WORDS = 50_000, 18


def _tf_idf(x: pd.DataFrame, texts: list[str], model: Any) -> Any:
    """Put before a model the words, pairs and n-grams of the texts, and the other columns."""
    ways: list[dict[str, Any]] = [
        {"ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (3, 4)},
    ]
    parts = [(TfidfVectorizer(min_df=2, sublinear_tf=True, **w), t) for t in texts for w in ways]
    numbers = make_pipeline(SimpleImputer(), StandardScaler()), list(x.select_dtypes("number"))
    others = OneHotEncoder(handle_unknown="ignore", min_frequency=3), _named(x)
    return make_pipeline(make_column_transformer(*parts, numbers, others), model)


def _named(x: pd.DataFrame) -> list[str]:
    return list(x.select_dtypes(exclude="number"))


def _contenders(x: pd.DataFrame, classifies: bool) -> dict[str, Callable[[], Any]]:
    import catboost
    import lightgbm

    texts = [c.name for c in frames.table(x, Reading()).judged().columns if c.worded]
    trees = lightgbm.LGBMClassifier if classifies else lightgbm.LGBMRegressor
    cats = catboost.CatBoostClassifier if classifies else catboost.CatBoostRegressor
    linear = (
        LogisticRegression(C=3, max_iter=300) if classifies else RidgeCV([0.1, 0.3, 1, 3], cv=3)
    )
    kinds = {"text_features": texts, "cat_features": [n for n in _named(x) if n not in texts]}
    return {
        _OURS: ELMClassifier if classifies else ELMRegressor,
        "TF-IDF, linear": lambda: _tf_idf(x, texts, linear),
        _TIMED: lambda: _tf_idf(x, texts, trees(n_jobs=2, verbose=-1)),
        "CatBoost": lambda: cats(**kinds, thread_count=2, verbose=0, allow_writing_files=False),
    }


def against_peers(file: Path) -> bool:
    """Print each contender's accuracy or R², and its seconds to fit and predict."""
    x = pd.read_parquet(file)
    y, rows = x.pop("target"), len(x) - len(x) // 5
    classifies, filled = y.dtype.kind != "f", x.fillna(dict.fromkeys(_named(x), ""))
    contenders, scores, seconds = _contenders(x, classifies), {}, {}
    contenders[_OURS]().fit(x[:rows], y[:rows])  # so that no time is the compiler's
    for name, contender in contenders.items():
        given, started = x if name == _OURS else filled, time.perf_counter()
        found = np.ravel(contender().fit(given[:rows], y[:rows]).predict(given[rows:]))
        seconds[name] = time.perf_counter() - started
        scores[name] = (accuracy_score if classifies else r2_score)(y[rows:], found)
        print(f"{file.stem}: {name}: {scores[name]:.4f} in {seconds[name]:.2f} s", flush=True)
    return bool(scores[_OURS] >= max(scores.values()) and seconds[_OURS] <= seconds[_TIMED])


def synthetic_texts(rows: int) -> pd.DataFrame:
    """Draw texts from words of Zipf's frequencies. A tenth of the words move a class's log odds."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (_WORDS, 9))
    words = np.array(
        ["".join(w[:n]) for w, n in zip(letters, rng.integers(2, 10, _WORDS), strict=True)], object
    )
    effects = 2 * rng.standard_normal(_WORDS) * (rng.random(_WORDS) < 0.1)
    chances = 1 / np.arange(3, _WORDS + 3)
    chosen = rng.choice(_WORDS, (rows, _TEXT_WORDS), p=chances / chances.sum())
    odds = (effects - effects @ chances / chances.sum())[chosen].sum(axis=1)
    texts = [" ".join(own) for own in words[chosen].tolist()]
    return pd.DataFrame(
        {"text": texts, "x": rng.random(rows), "target": odds > rng.logistic(size=rows)}
    )


def with_more_rows() -> bool:
    """Time the whole command on two workers, ingest included, after a run that compiles."""
    seconds, peaks = [], []
    for rows in 1000, *_ROWS:
        with tempfile.TemporaryDirectory() as folder:
            synthetic_texts(rows).to_csv(Path(folder, "t.csv"), index=False)
            options = "--data t.csv --out m.zarr --cache-dir c --workers 2 --memory-limit 1GiB"
            command = [sys.executable, "-m", "pipeline.run", "fit", "--json", *options.split()]
            started = time.perf_counter()
            done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
            seconds.append(time.perf_counter() - started)
        summary = json.loads(done.stdout)
        peaks.append(summary["peak_memory"]["fit"] or 0)
        auc, mebibytes = summary["steps"]["fit"]["auc"], peaks[-1] / 2**20
        print(f"{rows:,} rows: {seconds[-1]:.1f} s, {mebibytes:.0f} MiB, AUC {auc:.4f}", flush=True)
    return seconds[-1] <= _MOST_TIME * seconds[-2] and peaks[-1] <= _MOST_MEMORY


if __name__ == "__main__":
    part, *files = sys.argv[1:]
    met = [with_more_rows()] if part == "rows" else [against_peers(Path(file)) for file in files]
    sys.exit(not all(met))
