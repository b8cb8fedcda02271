import numpy as np
import pytest

from pipeline.model.aging import Aging
from pipeline.model.intervals import ranked

AHEAD = np.arange(1.0, 401)


def reaches(errors, times):
    """Give the reach of 90% intervals at these times, from two stretches of errors."""
    aging, scores = Aging.fitted(0, 0.0, errors.reshape(-1, 1), [AHEAD, AHEAD])
    return aging.reaches(np.c_[times], ranked(scores)[720], 1.645)[:, :, 0]


def test_a_level_that_was_high_is_allowed_for_on_both_sides():
    below, above = reaches(np.random.default_rng(0).normal(3, 1, 800), [200])[0]
    assert below == pytest.approx(above, rel=0.05)
    assert below > 3 + 1.645


def test_steady_noise_is_hardly_widened():
    found = reaches(np.random.default_rng(0).normal(size=800), [200, np.nan])
    np.testing.assert_allclose(found, 1.645, rtol=0.1)


def test_a_random_walk_is_covered_twice_as_far_ahead_as_it_was_seen():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        errors = rng.normal(size=(3, 800)) + rng.normal(0, 0.15, (3, 800)).cumsum(axis=1)
        below, above = reaches(errors[:2, :400], np.arange(1.0, 801)).T
        covered.append(np.mean((-below <= errors[2]) & (errors[2] <= above)))
    assert 0.87 < np.mean(covered) < 0.97


def test_each_rank_holds_its_share_of_new_scores():
    """Of 10 values, each is in turn the new one."""
    scores = np.random.default_rng(0).permutation([-9, -4, -3, -2, -1, 1, 2, 5, 7, 20.0])
    reach = np.array([ranked(np.delete(scores, i)[:, None])[:, :, 0] for i in range(10)])
    held = (-reach[:, :, 0] <= scores[:, None]) & (scores[:, None] <= reach[:, :, 1])
    assert held.sum(axis=0)[[3, 5, 7, 8]].tolist() == [4, 6, 8, 9]
