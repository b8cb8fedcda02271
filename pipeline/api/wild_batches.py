"""Find the wild values in a batch that comes after an estimator's scaling was fixed."""

import numpy as np

from pipeline.data import words
from pipeline.data.blocks import Blocks
from pipeline.data.judging import wild_targets
from pipeline.numerics import extremes
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.moments import Moments
from pipeline.settings import Fit

_RANGES = 10  # beyond the earlier values, a value is worth a warning


def screened(
    raw: Blocks, targets: Moments, sound: HostArray, step: Fit
) -> tuple[HostArray, HostArray, list[str]]:
    """Give the range that the batch's sound values widen, a mask of the rows to learn, and notes.

    `sound` is 2 × (features + outputs): the least and the greatest sound value so far.
    """
    table = raw.problem.table
    examples = raw.examples(np.asarray(table.held))
    values, (low, high) = np.hstack([examples.x, examples.y]), sound
    values[~(kept := examples.weight > 0)] = np.nan
    # Only numbers can be wild, not the 0s and 1s of categories and classes, nor a date's waves.
    places = np.flatnonzero(raw.features.parts == "value").tolist()
    numbers = {place: raw.features.column[place] for place in places}
    if raw.problem.classes is None:
        numbers |= enumerate(raw.problem.targets, len(raw.features))
    ranges = np.fmax(values - high, low - values) / np.where(high > low, high - low, np.inf)
    notes = []
    for place, position in numbers.items():
        beyond, column = ranges[:, place], table.columns[position]
        wild, outcome = beyond > _RANGES, "It is learned as it is. Check the data."
        if (target := place - len(raw.features)) >= 0 and not step.keep_wild:
            aside = wild_targets.among_later(
                values[:, place], beyond, extremes.reach(targets)[target]
            )
            if aside.any():
                wild, kept = aside, kept & ~aside
                outcome = "Such rows are set aside. If they are true, set keep_wild=True."
        if wild.any():
            farthest, least, most = (
                np.datetime64(int(value), "s") if column.kind == "date" else f"{value:.6g}"
                for value in (values[np.nanargmax(beyond), place], low[place], high[place])
            )
            notes.append(
                f"In {column.name.strip()!r}, this batch has a wild value in row "
                f"{words.listed((np.flatnonzero(wild) + 1).tolist())}, as far out as {farthest}, "
                f"where earlier rows lie between {least} and {most}. {outcome}"
            )
            values[wild, place] = np.nan
    both = np.vstack([sound, values[kept]])
    return np.stack([np.fmin.reduce(both), np.fmax.reduce(both)]), kept, notes
