"""Time XGBoost's GPU trainer on the rows that `workflows/susy.py` learns and tests."""

import json
import time
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.gpu.rig import SOURCE, Finding, Rig
from pipeline.data.sources import synthetic
from pipeline.numerics import gpu


def of_xgboost(rig: Rig) -> Finding:
    if not find_spec("xgboost"):
        return Finding(obstacle="XGBoost is not installed. Add `--with xgboost` to `uv run`")
    figures = rig.on_card(_trained, rig.size.rows)
    on_cpu = not figures["device"].startswith("cuda")
    return Finding(figures, ["XGBoost fell back to the CPU. Install its CUDA build"] * on_cpu)


def _trained(rows: int) -> dict[str, Any]:
    """Fit at the defaults, after a warm-up, from rows in the host's memory. Then predict."""
    import xgboost

    table, cut = np.concatenate(list(synthetic.blocks(SOURCE, rows))), rows - rows // 10
    x, y = table[:, 1:].astype(np.float32), table[:, 0].astype(int)
    gpu.empty_pool()
    model = xgboost.XGBClassifier(device="cuda")
    model.fit(x[:1000], y[:1000])
    started = time.perf_counter()
    chances = model.fit(x[:cut], y[:cut]).predict_proba(x[cut:])[:, 1]
    seconds = time.perf_counter() - started
    return {
        "seconds": seconds,
        "auc": float(roc_auc_score(y[cut:], chances)),
        "version": xgboost.__version__,
        "device": json.loads(model.get_booster().save_config())["learner"]["generic_param"][
            "device"
        ],
    }
