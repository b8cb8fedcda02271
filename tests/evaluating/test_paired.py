import math

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.evaluating import paired
from pipeline.scoring.scores import Ranking, Score


def without_each_lot(margins, labels, lots):
    parts = [Ranking.of(margins[lots == k], labels[lots == k]) for k in range(paired.LOTS)]
    scores = [Score(part, {}) if len(part.margins) else None for part in parts]
    return np.array([score.main.auc() for score in paired.leaving_out_each(scores)])


def two_models(rows, rng):
    labels = rng.integers(2, size=rows)
    shared = labels + rng.standard_normal(rows)
    return labels, *(shared + 0.5 * rng.standard_normal((2, rows)))


def test_each_lot_is_left_out_in_turn():
    labels, margins, _ = two_models(150, np.random.default_rng(0))
    lots = paired.lots(np.arange(150), None)
    expected = [roc_auc_score(labels[lots != k], margins[lots != k]) for k in np.unique(lots)]
    assert len(expected) < paired.LOTS
    assert without_each_lot(margins, labels, lots) == pytest.approx(expected)


@pytest.mark.slow
def test_the_interval_holds_the_true_difference_in_auc_95_times_in_100():
    rng, lots, held = np.random.default_rng(0), paired.lots(np.arange(400), None), []
    for _ in range(200):
        labels, *equally_good = two_models(400, rng)
        first, second = (without_each_lot(margins, labels, lots) for margins in equally_good)
        difference = np.subtract(*(Ranking.of(margins, labels).auc() for margins in equally_good))
        held.append(abs(difference) <= paired.half_width(first - second))
    assert 0.91 <= np.mean(held) <= 0.985


def test_a_few_groups_give_no_interval():
    labels, margins, _ = two_models(500, np.random.default_rng(0))
    lots = paired.lots(np.arange(500), np.arange(500.0) % 5)
    assert math.isnan(paired.half_width(without_each_lot(margins, labels, lots)))
