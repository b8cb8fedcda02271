import numpy as np
import pytest

from pipeline.terms.dense.algebra.greedy import forward
from tests import reference


@pytest.mark.parametrize("outputs", [1, 3])
def test_each_column_is_the_best_by_refitting(outputs):
    rng = np.random.default_rng(0)
    h = np.tanh(rng.standard_normal((200, 4)) @ rng.standard_normal((4, 25)))
    y = h[:, :9] @ rng.standard_normal((9, outputs)) + rng.standard_normal((200, outputs))
    h, y = h - h.mean(axis=0), y - y.mean(axis=0)

    def error(columns):
        beta, _ = reference.ridge(h[:, columns], y, 0.1)
        return ((y - h[:, columns] @ beta) ** 2).sum() + 0.1 * (beta**2).sum()

    expected = []
    for _ in range(12):
        expected.append(min(set(range(25)) - {*expected}, key=lambda c: error([*expected, c])))
    assert forward(h.T @ h, h.T @ y, 12, 0.1).tolist() == expected


def test_copies_and_constants_come_last_and_no_column_twice():
    h = np.random.default_rng(0).standard_normal((50, 3))
    y, h = h.sum(axis=1, keepdims=True), np.column_stack([h, h[:, 0], np.zeros(50)])
    order = forward(h.T @ h, h.T @ y, 99, 1e-6).tolist()
    assert sorted(order) == [0, 1, 2, 3, 4]
    assert {1, 2} < set(order[:3])
