"""List the leaves of a learner's state, and rebuild the state from stored ones."""

from collections.abc import Sequence

import numpy as np

from pipeline.errors import InputError
from pipeline.settings import Replay
from pipeline.store import leaves, schema
from pipeline.store.leaves import Leaves
from pipeline.stream.clock import Clock
from pipeline.stream.codes import TargetCodes
from pipeline.stream.heads.bank import HeadBank
from pipeline.stream.heads.online_grids import GridHead
from pipeline.stream.heads.online_ridge import RidgeHead
from pipeline.stream.stream_learner import LearnerState
from pipeline.stream.timed import TimedState, learner_for


def entries(state: LearnerState) -> schema.Entries:
    """List the schema's leaves for the codes and the heads that this learner has."""
    codes, heads = state.codes, state.heads
    parts = ["learner", "target codes" if isinstance(codes, TargetCodes) else "class codes"]
    if isinstance(heads, HeadBank):
        optional = {"ridge": heads.ridge, "grids": heads.grids, "recent": heads.recent}
        parts += ["contest", *(name for name, head in optional.items() if head)]
    else:
        parts += ["poster"]
    parts += ["timed"] * isinstance(state, TimedState)
    return {name: added for part in parts for name, added in schema.LEAVES[part].items()}


def head_names(state: LearnerState) -> list[str]:
    """Name the heads in the order of their arrays. The poster has none."""
    return state.heads.names() if isinstance(state.heads, HeadBank) else []


def restored(
    step: Replay, stored: Leaves, heads: Sequence[str], classes: int | None, room: int | None
) -> LearnerState:
    """Rebuild a learner that had these heads and so many classes, with `room` for more classes."""
    before, now = (_blank(step, count, stored) for count in (classes, room))
    if head_names(before) != list(heads):
        raise InputError(
            f"The stored learner has the heads {', '.join(heads)}, and this release has "
            f"{', '.join(head_names(before))}. Replay the rows afresh, without start_from."
        )
    state = leaves.restored(entries(now), stored, before, now)
    state.heads.align()
    if isinstance(state, TimedState) and not len(pending := state.heads.judge.pending):
        # Before format 3, the poster's learner kept no opinions on the waiting rows.
        state.heads.judge.pending = np.zeros((state.waiting, *pending.shape[1:]))
    return state


def clock(stored: Leaves) -> Clock:
    """Rebuild a replay's clock, which is empty if it had no times."""
    return leaves.restored(schema.LEAVES["clock"], stored, Clock(), Clock())


def _blank(step: Replay, classes: int | None, stored: Leaves) -> LearnerState:
    """Start a learner with the stored one's heads. Inputs added later did not cost it any."""
    state = learner_for(step, classes).start(stored["learner.low"], stored["learner.high"])
    if isinstance(heads := state.heads, HeadBank):
        ridge, grids, outputs = heads.ridge, None, classes or 1
        if "learner.heads.ridge.gram" in stored:
            ridge = RidgeHead.start(1, outputs, step.precision)
        if "learner.heads.grids.cells" in stored:
            grids = heads.grids or GridHead.start(step, 1, outputs)
        state.heads = HeadBank.of(step, heads.weights, ridge, grids, heads.recent)
    return state
