"""Name the wild values in a batch that comes after an estimator's scaling was fixed."""

import numpy as np

from pipeline.batch.extremes import is_far
from pipeline.data import words
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.numerics.arrays import HostArray


def screened(batch: ScaledBlocks, sound: HostArray) -> tuple[HostArray, list[str]]:
    """Give the range that is widened by the batch's sound values, and notes on its wild ones.

    `sound` is 2 × (features + outputs): the least and the greatest sound value so far.
    """
    raw, table = batch.raw, batch.raw.problem.table
    examples = raw.examples(np.asarray(table.held))
    values, (low, high) = np.hstack([examples.x, examples.y]), sound
    # Only numbers can be wild, not the 0s and 1s of categories and classes, nor a date's waves.
    places = np.flatnonzero(raw.features.parts == "value").tolist()
    numbers = {place: raw.features.column[place] for place in places}
    if raw.problem.classes is None:
        numbers |= enumerate(raw.problem.targets, len(raw.features))
    distances, notes = np.fmax(values - high, low - values), []
    for place, position in numbers.items():
        beyond, span = distances[:, place], high[place] - low[place]
        outside = np.flatnonzero(beyond > span) if span > 0 else ()
        if rows := [row for row in outside if is_far(beyond[[row]], span)]:
            column = table.columns[position]
            farthest, least, most = (
                np.datetime64(int(value), "s") if column.kind == "date" else f"{value:.6g}"
                for value in (values[np.nanargmax(beyond), place], low[place], high[place])
            )
            notes.append(
                f"In {column.name.strip()!r}, this batch has a wild value in row "
                f"{words.listed([row + 1 for row in rows])}, as far out as {farthest}, where "
                f"earlier rows lie between {least} and {most}. It is learned as it is, which may "
                "distort the whole fit. Correct the data, or leave such rows out."
            )
            values[rows, place] = np.nan
    both = np.vstack([sound, values])
    return np.stack([np.fmin.reduce(both), np.fmax.reduce(both)]), notes
