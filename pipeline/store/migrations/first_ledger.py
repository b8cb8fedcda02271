"""Give a learner of format version 1 its ledger, from the first table that it goes on with.

A ledger hashes rows as they were read, and such a learner kept only its last few hundred, scaled
and clipped, and a digest of its table's ends. So this one migration has to wait for a table.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.data.features import Features
from pipeline.data.problem import Problem
from pipeline.data.recoding import Recoding, recoded
from pipeline.numerics.arrays import HostArray
from pipeline.settings import Replay
from pipeline.stream import overlap
from pipeline.stream.codes import ClassCodes
from pipeline.stream.input_statistics import COUNT, MEAN, SQUARES
from pipeline.stream.ledger import RowHashes, RowLedger, hashed
from pipeline.stream.overlap import LONG_RUN
from pipeline.stream.prequential import ScoreTally
from pipeline.stream.scaling import CLIP
from pipeline.stream.stream_learner import LearnerState
from pipeline.stream.tile import LONGEST

_DIGESTED_ROWS, _MOST_ENDS = 256, 4096


@dataclass(frozen=True)
class LastRows:
    """This looks for the last rows of such a learner in the table of a `problem`."""

    step: Replay
    state: LearnerState
    tally: ScoreTally
    features: Features
    merged: Recoding
    problem: Problem

    def first_ledger(
        self, table: RowHashes, stored: Mapping[str, Any]
    ) -> tuple[RowLedger, int | None]:
        """Make the ledger from the learned rows at the table's start, and count them, if any.

        `stored` has the attributes of the learner's group.
        """
        state, tally, rows = self.state, self.tally, self.step.overlap
        if rows is None:
            rows = self._grown_from(stored) or self._last_row() or None
        learned = table[np.arange(rows or 0)]
        if recent := min(len(learned), len(state.past)):  # any label of these came later
            learned.labels[-recent:][np.isnan(state.past_labels[-recent:])] = 0
        ledger = RowLedger.after(state.rows - len(learned)).including(learned)
        # The count of labels tells whether any came late among the rows before the recent ones.
        arrived = tally.baselines[2] + np.isfinite(tally.waiting).sum()
        if len(learned) < state.rows or np.count_nonzero(learned.labels) != arrived:
            ledger = replace(ledger, known_from=state.rows - recent)
        return ledger, rows

    def _read(self, rows: range) -> tuple[HostArray, HostArray]:
        block = recoded(self.problem.table.read(rows), self.merged)
        return self.features.of(block), self.problem.labels(block)

    def _grown_from(self, stored: Mapping[str, Any]) -> int:
        """Count the rows of the learner's own table, if this is that table with more at its end."""
        digest, classes, rows = hashlib.sha256(), self.problem.classes, range(stored["table_rows"])
        if self.problem.table.rows < len(rows):
            return 0
        for x, y in map(self._read, (rows[:_DIGESTED_ROWS], rows[-_DIGESTED_ROWS:])):
            named = [classes[int(c)] if classes and c == c else c for c in y.tolist()]
            digest.update(x.tobytes() + repr(named).encode())
        return min(len(rows), self.problem.rows) * (digest.hexdigest() == stored.get("table_mark"))

    def _last_row(self) -> int:
        """Count the table's rows up to the last that was learned, or give 0 if it lacks that."""
        scale = self.state.scaling.offset, self.state.scaling.scale
        chunks = map(self._read, self.problem.table.spans(self.problem.rows))
        parts = [(self._scale_to(1, x, *scale), y) for x, y in chunks]
        like_last, y = map(np.concatenate, zip(*parts, strict=True))
        ends = (np.flatnonzero(like_last[: self.state.rows])[-_MOST_ENDS:] + 1).tolist()
        ends = [end for end in ends if self._end_alike(*self._read(range(end)[-LONGEST:]))]
        if len(ends) > 1:
            raise overlap.ambiguous(
                "the last rows that were learned are in the table more than once"
            )
        if not ends and self._share_labels(y):
            raise overlap.ambiguous("the table has some, but not all, of the last learned rows")
        return ends[0] if ends else 0

    def _end_alike(self, x: HostArray, y: HostArray) -> bool:
        """Tell whether these rows end as the learned ones did, by undoing the running scale."""
        state = self.state
        count, mean, squares = state.scaling.extent.columns[:, [COUNT, MEAN, SQUARES]].T
        for back in range(1, min(len(x), max(state.rows - LONG_RUN, 1)) + 1):
            row, scale = x[-back], np.sqrt(np.maximum(squares, 0) / np.maximum(count, 1))
            if not self._scale_to(back, row[None], mean, scale)[0]:
                return False
            count, gap = count - ~np.isnan(row), np.nan_to_num(row - mean)
            shift = gap / np.maximum(count, 1)
            mean, squares = mean - shift, squares - gap * (gap + shift)
        same_labels = (abs(self._codes(y) - state.past_labels[-len(y) :]) > 1e-9).mean() < 0.1
        # A few rows prove it only if rows differ by more than a running scale makes equal ones do.
        known = state.past[-min(state.rows, LONGEST) :]
        exactly, roughly = (len(np.unique(z, axis=0)) for z in (known, known.round(1)))
        unusual = exactly == len(known) and roughly > len(known) / 2
        return bool(same_labels and (len(x) >= min(LONG_RUN, state.rows) or unusual))

    def _scale_to(self, back: int, x: HostArray, mean: HostArray, sd: HostArray) -> HostArray:
        """Tell which rows scale to the one that was learned so many rows before the end."""
        scaling, learned = self.state.scaling, self.state.past[-back, : x.shape[1]]
        if self.step.scaling != "running":
            mean, sd = scaling.offset, scaling.scale
        z = np.nan_to_num((x - mean) / np.where(sd > 1e-7 * scaling.scale, sd, np.inf))
        z = z if self.step.scaling == "none" else np.clip(z, -CLIP, CLIP)
        return np.asarray(np.isclose(z, learned, 1e-5, 1e-5).all(axis=1))

    def _share_labels(self, y: HostArray) -> bool:
        """Tell whether a run of the last labels that were learned is among these."""
        old, new = (
            RowHashes(hashed(codes[:, None]), np.zeros(len(codes), np.uint64))
            for codes in (self.state.past_labels[-self.state.rows :], self._codes(y))
        )
        return len(overlap.shared_rows(RowLedger.after(0).including(old), new)[0]) >= LONG_RUN / 2

    def _codes(self, y: HostArray) -> HostArray:
        if isinstance(codes := self.state.codes, ClassCodes):
            return ClassCodes(codes.order).encode(y)
        return (y - codes.origin) / (codes.unit or 1)
