"""Fit a stored replay to a new table: its features, the rows it has learned, and late labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pipeline.data import words
from pipeline.data.features import Features, name_of, offered
from pipeline.data.problem import Problem
from pipeline.data.recoding import Recoding, plain_codes, recoded
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.replaying.replay_result import ReplayRun, ReplaySetup
from pipeline.stream import overlap
from pipeline.stream.ledger import RowHashes
from pipeline.stream.stream_learner import LearnerState
from pipeline.stream.widening import widen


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


def new_categories(setup: ReplaySetup, problem: Problem) -> list[str]:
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


def past_overlap(run: ReplayRun, table: RowHashes, learned: int | None, store: str) -> ReplayRun:
    """Set the run to start after the rows that it has learned, and to learn their late labels.

    `learned` is how many of them the table starts with, or None if that is to be found.
    """
    setup, ledger = run.setup, run.ledger
    if learned is None:
        shared = overlap.found(ledger, table)
    else:
        shared = overlap.stated(ledger, table, learned)
    rows = np.flatnonzero(ledger.awaits(shared.places) & (table.labels[: len(shared)] != 0))
    places, firsts = np.unique(shared.places[rows], return_index=True)
    late = rows[firsts]
    if len(shared) == len(table) and not len(late):
        raise InputError(
            f"{store} has already learned these {len(table):,} rows. "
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


def with_gaps(run: ReplayRun, problem: Problem) -> ReplayRun:
    """Add a `missing` feature for each input whose first gaps are in this table."""
    setup, features = run.setup, run.setup.features
    columns = setup.named(problem.table.columns)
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
    widen(setup.step, run.state, len(names))
    return replace(run, setup=setup)


def with_average_category(run: ReplayRun) -> ReplayRun:
    """Set the features that stand for a category for which the learner has no input."""
    state: LearnerState = run.state
    average = np.full(len(state.low), np.nan)  # a running scale takes a gap for the mean
    if run.setup.step.scaling != "running":
        lately = state.past[-state.rows :, : len(average)].mean(axis=0)
        average = state.scaling.offset + state.scaling.scale * lately
    return replace(run, setup=replace(run.setup, average=average))
