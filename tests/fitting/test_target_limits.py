import numpy as np
import pytest

from pipeline.fitting.target_limits import limits
from pipeline.numerics.moments import Moments

EVEN, INF = np.random.default_rng(0).random(900), np.inf


@pytest.mark.parametrize(
    ("y", "may_trend", "expected"),
    [
        (EVEN - 0.5, False, [-INF, INF]),
        (3 + EVEN, False, [0, INF]),
        (-3 - EVEN, False, [-INF, 0]),
        (EVEN, False, [0, 1]),
        (100 * EVEN, False, [0, 100]),
        (np.sort(EVEN), True, [0, INF]),
        (np.ceil(5 * EVEN), False, [1, 5]),
        (np.ceil(5 * EVEN), True, [1, 5]),
        (np.sort(np.ceil(5 * EVEN)), True, [0, INF]),
    ],
)
def test_the_limits_of_a_target(y, may_trend, expected):
    assert limits(Moments.of(y[:, None]), y[:, None], may_trend).ravel().tolist() == expected
