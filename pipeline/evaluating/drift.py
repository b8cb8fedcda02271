"""Compare new rows with a model's training rows, one column at a time. It needs no labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from pipeline.data import profile
from pipeline.data.column import Column
from pipeline.data.profile import Profile
from pipeline.evaluating import older_stores, shifts
from pipeline.evaluating.new_rows import NewRows
from pipeline.evaluating.shifts import Shift
from pipeline.fitting.passes import Passes
from pipeline.numerics.arrays import HostArray
from pipeline.store.models import ModelRecord

# More would hardly sharpen a comparison with the few thousand rows behind a profile.
_COMPARED_ROWS = 2**16
_MOST_NOTES = 20


def measured(passes: Passes, record: ModelRecord, rows: NewRows) -> dict[str, dict[str, Any]]:
    """Give the `score` of each input, whether it is `flagged`, and if so the `reason`."""
    sample, found = rows.sample(passes, _COMPARED_ROWS), {}
    profiles, scalings = profile.stored(record.dataset), older_stores.scalings(record)
    for form, column, values in zip(record.forms, rows.columns, sample.T, strict=False):
        if form.name in profiles:
            found[form.name] = shifts.worst(_shifts(profiles[form.name], column, values))
        elif form.name in scalings:
            found[form.name] = shifts.worst(scalings[form.name].shifts(column, values))
    return {
        name: {"score": shift.score, "flagged": shift.flagged}
        | ({"reason": shift.reason} if shift.flagged else {})
        for name, shift in found.items()
    }


def flagged(drift: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """List the columns that moved, the furthest first."""
    return sorted((n for n in drift if drift[n]["flagged"]), key=lambda n: -drift[n]["score"])


def notes(drift: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield a sentence for each column that moved."""
    names = flagged(drift)
    for name in names[:_MOST_NOTES]:
        yield f"Drift in {name!r} (score {drift[name]['score']:.1f}): {drift[name]['reason']}."
    if names[_MOST_NOTES:]:
        yield f"Drift in {len(names) - _MOST_NOTES:,} more columns. --json lists them all."


def caveat(model: xr.Dataset, drift: Mapping[str, Any]) -> Iterator[str]:
    """Say so if the model is too old for a full comparison."""
    if not drift:
        yield "Drift is not measured: this model keeps no summary of its rows. Train it again."
    elif "profile_rows" not in model:
        yield "This store is of an older format, so drift is judged by ranges, means and shares."


def _shifts(before: Profile, column: Column, values: HostArray) -> Iterator[Shift]:
    yield shifts.of_gaps((before.gaps, before.gaps + before.present), values)
    if column.text:
        counts = before.at[:-1], before.present
        yield from shifts.of_categories(counts, before.marks[:-1], before.levels, column, values)
    elif len(before.marks) > 1:
        after = before.counting(values)
        # A change of units leaves zeros as they are, so a column's many zeros could hide it.
        if column.kind != "boolean":
            yield _of_others(before, after)
        zeros = (_zeros(before), before.present), (_zeros(after), after.present)
        yield shifts.of_shares(*zeros, lambda _: "false" if column.kind == "boolean" else "0")


def _zeros(counted: Profile) -> int:
    return int(counted.at[counted.marks == 0][0])


def _of_others(before: Profile, after: Profile) -> Shift:
    """Compare the shares of the values other than 0 that lie below each mark, and above each."""
    marks = before.marks[:-1]

    def beyond(counted: Profile) -> shifts.Counts:
        below, zeros = counted.below[:-1], _zeros(counted)
        above = counted.present - below - counted.at[:-1]
        counts = [*(below - zeros * (marks > 0)), *(above - zeros * (marks < 0))]
        return counts, counted.present - zeros

    def kind(i: int) -> str:
        return f"{'below' if i < len(marks) else 'above'} {marks[i % len(marks)]:.6g}"

    shift = shifts.of_shares(beyond(before), beyond(after), kind)
    apart = "apart from the zeros, " * bool(_zeros(before) or _zeros(after))
    return replace(shift, reason=apart + shift.reason)
