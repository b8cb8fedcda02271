import numpy as np
import pytest
from scipy.optimize import brentq
from sklearn.linear_model import lars_path

from pipeline.terms.dense.algebra import lars

EPS = np.finfo(float).eps


def problem(seed, targets):
    rng = np.random.default_rng(seed)
    h = rng.standard_normal((200, 15)) + 0.4 * rng.standard_normal((200, 1))
    y = h @ (rng.standard_normal((15, targets)) ** 3) + rng.standard_normal((200, targets))
    return (h - h.mean(axis=0)) * rng.uniform(0.1, 10, 15), y - y.mean(axis=0)


def naive_ranking(h, y):
    """Move towards least squares until another column is as correlated, found by root search."""
    h, residual = h / np.linalg.norm(h, axis=0), y
    order = [np.linalg.norm(h.T @ y, axis=1).argmax()]
    while len(order) < h.shape[1]:
        move = h[:, order] @ np.linalg.lstsq(h[:, order], residual)[0]

        def lead(step, j, residual=residual, move=move):
            correlations = np.linalg.norm(h.T @ (residual - step * move), axis=1)
            return correlations[order[0]] - correlations[j]

        step, j = min((brentq(lead, 0, 1, (j,)), j) for j in range(h.shape[1]) if j not in order)
        order.append(j)
        residual = residual - step * move
    return order


@pytest.mark.parametrize("seed", range(6))
def test_one_target_follows_scikit_learns_least_angle_path(seed):
    h, y = problem(seed, 1)
    _, active, path = lars_path(h / np.linalg.norm(h, axis=0), y[:, 0], method="lar")
    # Once a coefficient crosses zero, scikit-learn flips its sign and leaves the least-angle path.
    crossings = np.flatnonzero((path[:, :-1] * path[:, 1:] < 0).any(axis=0))
    sound = crossings[0] + 1 if len(crossings) else len(active)
    assert sound >= 8
    assert lars.ranking(h.T @ h, h.T @ y, EPS)[:sound].tolist() == active[:sound]


@pytest.mark.parametrize("targets", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_the_whole_order_is_that_of_the_definition(seed, targets):
    h, y = problem(seed, targets)
    assert lars.ranking(h.T @ h, h.T @ y, EPS).tolist() == naive_ranking(h, y)


def test_constant_and_repeated_columns_are_left_out():
    h, y = problem(0, 1)
    wide = np.column_stack([h, np.zeros(200), 2 * h[:, 3], h[:, 0] - h[:, 1]])
    order = lars.ranking(wide.T @ wide, wide.T @ y, EPS)
    assert len(order) == np.linalg.matrix_rank(wide[:, order]) == 15
