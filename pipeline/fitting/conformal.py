"""Give a regression its intervals, from its errors on training rows that it did not learn.

Those rows stand to the others as the test rows do, and `unlearned.py` predicts them.
"""

from collections.abc import Iterator

import numpy as np

from pipeline.data.held_back import FEWEST_ROWS
from pipeline.data.lottery import row_keys
from pipeline.terms.dense import unlearned
from pipeline.system.passes import Handle, Passes
from pipeline.terms.dense.scaled import ScaledBlocks
from pipeline.terms.dense.training import Training
from pipeline.terms.dense.unlearned import Unlearned
from pipeline.model.model import Model
from pipeline.model.intervals import CHECKED_LEVEL, Intervals
from pipeline.numerics.arrays import HostArray, library, to_host

_MOST_FEATURES = 64
_DOUBTED_SHORTFALL = 0.03


def intervals(
    passes: Passes,
    training: Training,
    candidates: Handle,
    held: Unlearned | None,
    relevance: HostArray,
    model: Handle,
    tested: HostArray,
) -> Intervals | None:
    """Calibrate the intervals, and check them. None if too few rows have an honest prediction.

    `held` are any rows that the fit has held back. `relevance` is that of each feature.
    `model` is on its device, and `tested` is a sample of the test rows.
    """
    blocks, solution = training.blocks, training.solution
    held = held or unlearned.gathered(passes, blocks)
    dense = held.dense if np.any(held.dense_share) else passes.call("intervals", float)
    if not (dense or held.held_back.together) and np.isfinite(solution.loo_error).all():
        dense = passes.call(
            "intervals", unlearned.left_out, blocks, solution, candidates, held.rows
        )
    chosen = np.sort(np.argsort(-relevance, kind="stable")[:_MOST_FEATURES])
    given = held.rows, held.grids, held.dense_share, dense
    calibrated = passes.call("intervals", _calibrated, blocks, chosen, *given)
    found: Intervals | None = passes.call(
        "intervals", _checked, blocks, calibrated, model, tested
    ).result()
    return found


def notes(found: Intervals | None, test_rows: int) -> Iterator[str]:
    """Warn of a coverage that falls short by more than chance would explain."""
    if found:
        variance = CHECKED_LEVEL * (1 - CHECKED_LEVEL) * (1 / test_rows + 1 / len(found.scores))
        if found.coverage < CHECKED_LEVEL - max(_DOUBTED_SHORTFALL, 3 * variance**0.5):
            yield (
                f"The {CHECKED_LEVEL:.0%} intervals hold only {found.coverage:.0%} of the test "
                "rows, whose errors are larger than those of the held-back training rows."
            )


def _calibrated(
    blocks: ScaledBlocks,
    chosen: HostArray,
    rows: HostArray,
    grids: HostArray | float,
    dense_share: HostArray | float,
    dense: HostArray | float | None,
) -> Intervals | None:
    if dense is None or len(rows) < FEWEST_ROWS:
        return None
    predictions = blocks.unscaled(np.asarray(grids + dense_share * dense, float))
    raw = blocks.raw
    groups = row_keys(rows, raw.problem.grouping) if raw.problem.grouping else None
    return Intervals.fitted(raw.features, chosen, rows, predictions, raw.targets(rows), groups)


def _checked(
    blocks: ScaledBlocks, found: Intervals | None, model: Model, sample: HostArray
) -> Intervals | None:
    if found is None or not len(sample):
        return found
    predictions = to_host(model.scores(library(blocks.raw.gpu).asarray(sample)))
    return found.checked(sample, predictions, blocks.raw.targets(sample))
