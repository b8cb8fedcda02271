"""Fit a stored replay to a new table: its features, the rows it has learned, and late labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipeline.data import words
from pipeline.data.features import Features, name_of, offered
from pipeline.data.problem import Problem
from pipeline.data.recoding import Recoding, plain_codes, recoded
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.replaying.replay_result import Run, Setup
from pipeline.stream import overlap, unrecorded
from pipeline.stream.learner import State
from pipeline.stream.ledger import Ledger, RowHashes
from pipeline.stream.overlap import Overlap
from pipeline.stream.tile import LONGEST
from pipeline.stream.widening import widened

_MOST_ENDS = 4096


def marks(problem: Problem, features: Features, block: HostArray, y: HostArray) -> RowHashes:
    """Hash rows and their labels, whatever the order of the columns and of the classes.

    Nor does it depend on whether a file declares the levels of its inputs.
    """
    columns = {place: problem.table.columns[place] for place in features.column.tolist()}
    plain = {place: plain_codes(c) for place, c in columns.items() if c.kind == "cased"}
    _, firsts = np.unique(features.sources, return_index=True)
    if problem.classes:
        codes = [*(words.code(str(label), cased=True) for label in problem.classes), np.nan]
        y = np.array(codes)[np.nan_to_num(y, nan=-1).astype(int)]
    return RowHashes.of(recoded(block, plain)[:, features.column[firsts]], y)


def merged_levels(features: Features, problem: Problem, uncased: Sequence[str]) -> Recoding:
    """Map the codes of declared levels to those that a stored learner took them for.

    It read the `uncased` columns as plain text, in which `A` is `a`, and `NA` is a gap.
    """
    merged = {}
    for name in uncased:
        own = features[features.sources == name]
        if (column := problem.table.columns[position := int(own.column[0])]).as_declared:
            known = own[own.parts == "category"]
            codes = dict(zip(map(words.key, known.levels), known.code.tolist(), strict=True))
            if "missing" in own.parts:
                codes = dict.fromkeys(words.MISSING, np.nan) | codes
            levels = (level for level in column.levels or () if words.key(level) in codes)
            merged[position] = {column.code(level): codes[words.key(level)] for level in levels}
    return merged


def new_categories(setup: Setup, problem: Problem) -> list[str]:
    """Make a note, if the table has categories for which a stored learner has no input."""
    features, new = setup.features, []
    for position in dict.fromkeys(features.column[features.parts == "category"].tolist()):
        column = problem.table.columns[position]
        known = {*features.code[features.column == position], *setup.merged.get(position, ())}
        offers = (feature for feature in offered(column) if feature[1] == "category")
        new += [name_of(feature) for feature in offers if column.code(feature[2]) not in known]
    note = (
        f"The stored learner has no input for the new categories {words.listed(new)}. "
        "It takes each for the average of those that it knows."
    )
    return [note] * bool(new)


def past_overlap(run: Run, problem: Problem, grown_from: int, store: str) -> Run:
    """Set the run to start after the rows that it has learned, and to learn their late labels.

    `grown_from` is how many rows the table is known to share with a run that has no ledger.
    """
    setup, step = run.setup, run.setup.step
    parts = (marks(problem, setup.features, b, problem.labels(b)) for b in _blocks(problem))
    table = RowHashes.joined(*parts)
    if (step.overlap or 0) > min(len(table), run.tally.rows):
        raise InputError(
            f"overlap is {step.overlap:,}, but the table has {len(table):,} rows, and "
            f"{run.tally.rows:,} were learned. Lower it."
        )
    if not (ledger := run.ledger):
        ledger, shared = _first_ledger(run, problem, table, grown_from)
    elif step.overlap is None:
        shared = overlap.found(ledger, table)
    else:
        shared = overlap.stated(ledger, table, step.overlap)
    rows = np.flatnonzero(ledger.awaits(shared.places) & (table.labels[: len(shared)] != 0))
    places, firsts = np.unique(shared.places[rows], return_index=True)
    late = rows[firsts]
    if len(shared) == len(table) and not len(late):
        raise InputError(
            f"{store} has already learned these {problem.rows:,} rows. "
            "Give --data new rows, or the same file with rows added at its end."
        )
    notes = [*setup.notes, *shared.notes]
    if len(shared):
        notes.append(f"The first {len(shared):,} rows were learned before, and are passed over.")
    if len(late):
        notes.append(f"{len(late):,} of them have gained a label, which is learned but not scored.")
    if forgotten := int(((shared.places >= 0) & (shared.places < ledger.known_from)).sum()):
        notes.append(
            f"The store does not tell which of the first {forgotten:,} lacked a label, so a late "
            "label there is not learned."
        )
    setup = replace(setup, first_row=len(shared), late=late, notes=notes)
    return replace(run, setup=setup, ledger=ledger.labelled(places, table.labels[late]))


def with_gaps(run: Run, problem: Problem) -> Run:
    """Add a `missing` feature for each input whose first gaps are in this table."""
    setup, features = run.setup, run.setup.features
    columns = list(problem.table.columns)
    for name, position in zip(features.sources, features.column, strict=True):
        columns[position] = replace(columns[position], name=name)
    used = [columns[position] for position in dict.fromkeys(features.column.tolist())]
    flagged = set(features.sources[features.parts == "missing"])
    if not (names := [c.name for c in used if c.gaps and c.name not in flagged]):
        return run
    note = (
        f"The first gaps in {words.listed(names)} have come, so the learner gains an input for "
        "each. One long run would have drawn other random weights, and would differ a little."
    )
    features = Features.bound([*features, *((name, "missing", "") for name in names)], columns)
    setup = replace(setup, features=features, first_gaps=names, notes=[*setup.notes, note])
    return replace(run, setup=setup, state=widened(setup.step, run.state, len(names)))


def with_average_category(run: Run) -> Run:
    """Set the features that stand for a category for which the learner has no input."""
    state: State = run.state
    average = np.full(len(state.low), np.nan)  # a running scale takes a gap for the mean
    if run.setup.step.scaling != "running":
        lately = state.past[-state.rows :, : len(average)].mean(axis=0)
        average = state.scaling.offset + state.scaling.scale * lately
    return replace(run, setup=replace(run.setup, average=average))


def _first_ledger(
    run: Run, problem: Problem, table: RowHashes, grown_from: int
) -> tuple[Ledger, Overlap]:
    """Make a ledger for a learner that was stored without one, and find the table's overlap."""
    state: State = run.state
    stated = run.setup.step.overlap
    rows = (grown_from or _unrecorded_overlap(run, problem)) if stated is None else stated
    start, recent = max(0, rows - state.rows), min(rows, len(state.past), state.rows)
    learned = RowHashes(table.inputs[start:rows], table.labels[start:rows].copy())
    if recent:
        learned.labels[-recent:][np.isnan(state.past_labels[-recent:])] = 0
    ledger = Ledger.after(state.rows - len(learned)).including(learned)
    # The count of labels tells whether any came late among the rows before the recent ones.
    arrived = run.tally.baselines[2] + np.isfinite(run.tally.waiting).sum()
    if len(learned) < state.rows or np.count_nonzero(learned.labels) != arrived:
        ledger = replace(ledger, known_from=state.rows - recent)
    note = (
        "The stored learner has a record of only its last rows, and the table does not hold them. "
        "So all its rows are taken as new: if some are not, remove them."
    )
    notes = (note,) * (not rows and stated is None)
    return ledger, Overlap(np.arange(state.rows - rows, state.rows), notes)


def _unrecorded_overlap(run: Run, problem: Problem) -> int:
    """Count the learned rows at the table's start, by the last rows in the learner's state."""
    setup, step, features, state = run.setup, run.setup.step, run.setup.features, run.state
    parts = [
        (unrecorded.may_be_last(step, state, features.of(block)), problem.labels(block))
        for block in map(setup.as_learned, _blocks(problem))
    ]
    last, y = map(np.concatenate, zip(*parts, strict=True))
    ends = []
    for end in (np.flatnonzero(last[: state.rows])[::-1][:_MOST_ENDS] + 1).tolist():
        block = setup.as_learned(problem.table.read(range(max(0, end - LONGEST), end)))
        if unrecorded.ends_with_last_rows(step, state, features.of(block), problem.labels(block)):
            ends.append(end)
    if len(ends) > 1:
        raise overlap.untold("the last rows that were learned are in the table more than once")
    if not ends and unrecorded.shares_labels(state, y):
        raise overlap.untold("the table has some of the last rows that were learned, but not all")
    return ends[0] if ends else 0


def _blocks(problem: Problem) -> Iterator[HostArray]:
    starts = range(0, problem.rows, size := problem.table.chunk_rows)
    return (problem.table.read(range(s, min(s + size, problem.rows))) for s in starts)
