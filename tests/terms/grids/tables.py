"""Synthetic tables that suit grids: their targets have steps, and no slopes."""

import numpy as np
import pandas as pd


def stairs(rows, seed=0, noise=0.2):
    """Give inputs, and a target with a narrow band and an interaction of two thresholds."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((rows, 4)).round(2), columns=list("abcd"))
    y = 2.0 * x.a.between(0.4, 0.6) + 2 * ((x.b > 0.3) & (x.c > 0.5))
    return x, y.to_numpy() + rng.normal(0, noise, rows)


def mixed(rows, seed=0, classes=0):
    """Give a table with each kind of input that grids bin, all of which matter to `y`."""
    (x, y), rng = stairs(rows, seed), np.random.default_rng(seed + 1000)
    town, shape, hour = (rng.integers(n, size=rows) for n in (6, 4, 24 * 300))
    x["a"] = x.a.mask(rng.random(rows) < 0.1)
    x["town"] = pd.Series([f"t{n}" for n in town]).mask(rng.random(rows) < 0.1)
    x["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(hour, "h")
    x[[f"shape{n}" for n in range(4)]] = np.eye(4, dtype=int)[shape]
    y = y + 2 * (town % 2) + 2 * (shape == 2) + 2 * (hour % 24 < 6)
    return x.assign(y=pd.qcut(y, classes, list("pqrst")[:classes]).astype(str) if classes else y)


def rmse(predictions, y):
    return float(np.sqrt(np.mean((np.ravel(predictions) - np.ravel(y)) ** 2)))
