"""Folds, splits in time and weighted curves on GPU workers give the CPU's figures."""

from dataclasses import replace

import pytest

from pipeline import Data
from tests.fitting.test_folds import SMALL, visits
from tests.gpu.test_fits import assert_same


@pytest.mark.slow
@pytest.mark.parametrize(
    "data", [{"weight": "w", "positive": 0}, {"groups": "who"}, {"time": "when", "groups": "who"}]
)
def test_folds_store_what_the_cpu_does(run, tmp_path, gpus, data):
    frame = visits(4800, classes=True)
    frame.assign(a=frame["a"] + frame["w"], who=frame["n"] // 200).to_parquet(
        tmp_path / "t.parquet"
    )
    data, step = Data(tmp_path / "t.parquet", **data), replace(SMALL, folds=3)
    assert_same(run(data, on=gpus, fit=step)["fit"], run(data, fit=step)["fit"], 1e-5)
