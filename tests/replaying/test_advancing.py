"""A task changes its learners in place, but never those that it was given."""

import pickle

import numpy as np
import pytest
from river import linear_model

from pipeline import Replay
from pipeline.data.column import Column
from pipeline.data.problem import Problem
from pipeline.data.table import Table
from pipeline.replaying.advancing import advance
from pipeline.replaying.replay_result import ReplaySetup


@pytest.fixture
def problem():
    x = np.random.default_rng(0).normal(size=400)
    y = np.r_[1e30, 2 * x[1:]]  # so the built-in learners start afresh
    columns = Column("when", "date"), Column("x"), Column("y")
    table = Table(columns, held=np.column_stack([np.arange(400.0), x, y]))
    return Problem(table, 400, (2,), None, None, time=0)


def setup_of(problem, **settings):
    return ReplaySetup(Replay(**settings), problem.features(["x"]), 0)


@pytest.mark.parametrize("settings", [{}, {"delay": "5s"}, {"learner": linear_model.PARegressor()}])
def test_a_task_that_is_run_again_gives_the_same_result(problem, settings):
    before = advance(problem, False, False, [setup_of(problem, **settings)], range(200))
    given = pickle.dumps(before[0].state)
    [once], [again] = (advance(problem, False, False, before, range(200, 400)) for _ in range(2))
    assert pickle.dumps(before[0].state) == given
    np.testing.assert_equal(once.figures(), again.figures())


def test_learners_that_start_afresh_together_share_nothing(problem):
    setup = setup_of(problem, delay="5s", neurons=4)
    [alone] = advance(problem, False, True, [setup], range(400))
    for run in advance(problem, False, True, [setup, setup], range(400)):
        np.testing.assert_equal(vars(run.state.codes), vars(alone.state.codes))
