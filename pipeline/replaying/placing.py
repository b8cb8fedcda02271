"""Choose where a GPU worker runs a single replay, which gives the GPU little to do at once."""

from pipeline.data.problem import Problem
from pipeline.replaying.advancing import advance
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup

_TRIAL_ROWS = 2**13
_FEWEST_ROWS = 32 * _TRIAL_ROWS  # a shorter replay could not repay the trial


def is_faster_on_gpu(problem: Problem, setup: ReplaySetup, earlier: ReplayRun | None) -> bool:
    """Time the first new rows on both processors, and keep nothing that was learned from them."""
    step, rows = setup.step, range(setup.first_row, problem.rows)
    if not step.is_ours or step.duration is not None or len(rows) < _FEWEST_ROWS:
        return False
    on_cpu, on_gpu = (
        advance(problem, gpu, True, [earlier or setup], rows[:_TRIAL_ROWS])[0].seconds
        for gpu in (False, True)
    )
    return on_gpu < on_cpu
