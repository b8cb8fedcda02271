"""The drift detector against a naive one, and its false alarms and delays on synthetic losses."""

import numpy as np
import pytest

from pipeline.stream.drift_detector import DriftDetector, watch


def errors(streams, *stretches):
    """Draw 0 or 1 for each row (streams, rows), with a chance for each stretch of so many rows."""
    chances = np.concatenate([np.full(rows, chance) for chance, rows in stretches])
    return 1.0 * (np.random.default_rng(0).random((streams, len(chances))) < chances)


def starts(losses):
    detectors = [DriftDetector() for _ in losses]
    watch(detectors, np.arange(losses.shape[1]), losses, classify=True)
    return [detector.found[:, 0].tolist() for detector in detectors]


def first_start(losses):
    """For at most 40 blocks, over which the usual loss is a plain mean."""
    means, excess = losses.reshape(-1, 50).mean(axis=1), 0
    for block in range(10, len(means)):
        if not excess:
            start, usual = 50 * block, means[:block].mean()
            deviation = max(means[:block].var(), max(usual * (1 - usual), 0.02) / 50) ** 0.5
        excess = max(0, excess + min((means[block] - usual) / deviation, 4) - 1 - 2 / block**0.5)
        if excess > 7:
            return [start]
    return []


def test_the_first_alarm_is_the_naive_one():
    losses = errors(60, (0.1, 900), (0.17, 1100))
    expected = [first_start(own) for own in losses]
    assert [found[:1] for found in starts(losses)] == expected
    assert 10 < sum(map(len, expected)) < 50


@pytest.mark.parametrize("chance", [0.06, 0.1])
def test_a_lucky_start_is_seldom_taken_for_the_usual_loss(chance):
    assert sum(map(bool, starts(errors(3000, (chance, 2000))))) <= 3


def test_a_threefold_loss_is_found_within_300_rows_even_soon_after_the_start():
    assert np.mean([bool(found) for found in starts(errors(200, (0.1, 750), (0.3, 300)))]) > 0.95
