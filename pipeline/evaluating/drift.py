"""Compare new rows with a model's training rows, one column at a time. It needs no labels."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from pipeline.data import profile
from pipeline.data.column import Column
from pipeline.data.profile import Profile
from pipeline.data.text import sampling
from pipeline.evaluating import rounding, shifts
from pipeline.evaluating.new_rows import NewRows
from pipeline.evaluating.shifts import Shift
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.seeds import generator
from pipeline.store.models import ModelRecord
from pipeline.system.passes import Passes

# More would hardly sharpen a comparison with the few thousand rows behind a profile.
_COMPARED_ROWS = 2**16
_MOST_NOTES = 20


def measured(passes: Passes, record: ModelRecord, rows: NewRows) -> dict[str, dict[str, Any]]:
    """Give the `score` of each input, whether it is `flagged`, and if so the `reason`."""
    sample, found = rows.sample(passes, _COMPARED_ROWS), {}
    profiles, moments = profile.stored(record.dataset), {}
    if "profile_moments" in record.dataset:
        moments = dict(zip(profiles, record.dataset["profile_moments"].values, strict=True))
    for form, column, values in zip(record.forms, rows.columns, sample.T, strict=False):
        if sampling.length_name(form.name) in profiles:
            found[form.name] = shifts.worst(_of_text(profiles, form.name, column, values))
        elif before := profiles.get(form.name):
            found[form.name] = shifts.worst(_shifts(before, moments.get(form.name), column, values))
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
    """Say so if the model keeps too little for a full comparison."""
    if not drift:
        yield "Drift is not measured: this model keeps no summary of its rows. Train it again."
    elif "profile_moments" in model:
        yield "This model kept no sample of rows, so drift is judged by ranges, means and shares."


def _of_text(
    profiles: Mapping[str, Profile], name: str, column: Column, codes: HostArray
) -> Iterator[Shift]:
    """Compare free text by its words and by its length."""
    stand_ins = sampling.stand_ins(replace(column, name=name), codes)
    for (own, values), what in zip(stand_ins, ("words", "lengths in words"), strict=True):
        gaps, *others = _shifts(profiles[own.name], None, own, values)
        yield gaps
        for shift in others:
            reason = shift.reason.replace("categories", "words")
            yield replace(shift, reason=f"of its {what}, {reason}")


def _shifts(
    before: Profile, moments: HostArray | None, column: Column, values: HostArray
) -> Iterator[Shift]:
    """Compare a column with its profile, which is a coarse one if it comes with `moments`."""
    yield shifts.of_gaps((before.gaps, before.gaps + before.present), values)
    present = values[~np.isnan(values)]
    if column.text:
        named = before.marks >= 0
        listed = (before.at[named], before.present), before.marks[named], before.levels[named]
        yield from shifts.of_categories(*listed, column, values)
        yield _of_rare(before, present)
    elif len(before.marks) > 1 and before.present and len(present):
        if moments is not None:
            yield from shifts.of_spread(before.present, before.marks[:2], moments, present)
            return
        slack = rounding.slack(before, present)
        # A change of units leaves zeros as they are, so a column's many zeros could hide it.
        if column.kind != "boolean":
            yield _of_others(before, present, slack)
        yield _of_zeros(before, present, slack, "false" if column.kind == "boolean" else "0")


def _of_rare(before: Profile, codes: HostArray) -> Shift:
    """Among the rare categories, compare the shares of the pools that now hold the most rows.

    Half of the new rows rank the pools, and the other half are counted in the first few.
    """
    pools, marks = before.at[before.marks < 0], before.pooled(codes)
    places = generator(0, "pools").permutation(marks[marks < 0].astype(int) + len(pools))
    ranking, counted = (np.bincount(places[half::2], minlength=len(pools)) for half in (0, 1))
    order = np.argsort(-ranking, kind="stable")
    old, new = ((counts[order].cumsum(), int(counts.sum())) for counts in (pools, counted))
    shift = shifts.of_shares(old, new, lambda _: "in one part of them")
    return replace(shift, reason=f"of the rows with rare categories, {shift.reason}")


def _zeros(counted: Profile) -> int:
    return int(counted.at[counted.marks == 0][0])


def _of_zeros(before: Profile, values: HostArray, slack: HostArray, name: str) -> Shift:
    """Compare the shares of zeros, to which the values near 0 may have been rounded."""
    near = float(slack[before.marks == 0][0])
    ranks = np.column_stack([before.below, before.below + before.at])[:-1].ravel()
    ends = np.interp([-near, near], before.marks[:-1].repeat(2), ranks)
    zeros, scale = (values == 0).sum(), before.present / len(values)
    old = max(_zeros(before), min(zeros * scale, ends[1] - ends[0]))
    new = np.clip(old / scale, zeros, (abs(values) <= near).sum())
    return shifts.of_shares((old, before.present), (new, len(values)), lambda _: name)


def _of_others(before: Profile, values: HostArray, slack: HostArray) -> Shift:
    """Compare the shares of the values other than 0 that lie below each mark, and above each.

    A new value within `slack` of a mark lies on whichever side agrees with the training rows.
    """
    marks, zeros, others = before.marks[:-1], _zeros(before), values[values != 0]

    def sides(counted: Profile) -> HostArray:
        return np.stack([counted.below, counted.present - counted.below - counted.at])[:, :-1]

    def kind(i: int) -> str:
        return f"{'below' if i < len(marks) else 'above'} {marks[i % len(marks)]:.6g}"

    old, rows = sides(before) - zeros * np.stack([marks > 0, marks < 0]), before.present - zeros
    after = before.counting(others, slack)
    new = np.clip(old / max(rows, 1) * len(others), sides(after), sides(after) + after.at[:-1])
    shift = shifts.of_shares((old.ravel(), rows), (new.ravel(), len(others)), kind)
    apart = "apart from the zeros, " * bool(zeros or len(others) < len(values))
    return replace(shift, reason=apart + shift.reason)
