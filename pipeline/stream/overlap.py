"""Find the rows at the start of a table that a replay has already learned.

Rows may be equal by chance, so a match is weighed in bits, by how unusual its rows are.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.stream.ledger import RUN_ROWS, RowHashes, RowLedger

_CONVINCING_BITS = 10
# So many equal rows in a row are not put down to chance, however usual they are.
LONG_RUN = 32
_PROBED_ROWS = 256
_MOST_CANDIDATES = 256
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Overlap:
    """An overlap is the rows at a table's start that come before its new ones."""

    places: HostArray  # of each in the stream, or -1 for one that is not as it was learned
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.places)


def ambiguous(reason: str) -> InputError:
    """Make the error for a table whose new rows cannot be told from its learned ones."""
    return InputError(
        f"It cannot be told which rows are new: {reason}. Give only new rows, oldest first, with "
        "--set overlap=0, or set overlap to the number of learned rows that the table starts with."
    )


def stated(ledger: RowLedger, table: RowHashes, rows: int) -> Overlap:
    """Take the table's first so many rows for the last that were learned."""
    return _checked(ledger, table, np.arange(ledger.rows - rows, ledger.rows))


def found(ledger: RowLedger, table: RowHashes) -> Overlap:
    """Find which rows at the table's start were learned, and refuse if that is ambiguous."""
    if not len(ledger.kept):
        note = (
            "The stored learner has a record of only its last rows, and the table does not hold "
            "them. So all its rows are taken as new: if some are not, remove them."
        )
        return Overlap(ledger.kept, (note,))
    matches = _exact_matches(ledger, table)
    serious = [m for m in matches if m.bits >= _CONVINCING_BITS or m.rows >= LONG_RUN]
    if serious:
        best = serious[0]
        rival = max((match.bits for match in serious[1:]), default=0)
        grown = best.start == 0 and best.rows == ledger.rows
        if not grown and best.bits < rival + _CONVINCING_BITS:
            raise ambiguous(
                f"the first {best.rows:,} equal learned rows, but these rows repeat themselves"
            )
        overlap = Overlap(best.start + np.arange(best.rows))
    else:
        overlap = _edited(ledger, table)
    notes = [*overlap.notes, *_repeats(ledger, table[len(overlap) :])]
    if not len(overlap) and (ends := [m.rows for m in matches if m.start + m.rows == ledger.rows]):
        notes.append(
            f"The first {max(ends):,} rows equal the last that were learned. Such rows are common "
            f"here, so they are taken as new. If they are not, set overlap={max(ends)}."
        )
    return Overlap(overlap.places, tuple(notes))


def shared_rows(ledger: RowLedger, table: RowHashes) -> tuple[HostArray, HostArray]:
    """Find runs of inputs that occur once in both, and are too unusual for that to be chance.

    Returns their rows in the table, in rising order, and their places in the ledger's marks.
    """
    enough = np.log2(len(ledger.kept) * len(table)) + _CONVINCING_BITS
    old, new, bits = ledger.marks.inputs, table.inputs, _surprise(ledger.marks.inputs)
    size = 1
    while size < min(RUN_ROWS, len(old), len(new)) and (size == 1 or np.median(bits) < enough):
        old, new = ((h[:-size] ^ h[:-size] >> np.uint64(29)) * _MIX + h[size:] for h in (old, new))
        bits, size = bits[:-size] + bits[size:], 2 * size
    usable = np.flatnonzero((_counts(old) == 1) & (bits >= enough))
    hits = np.flatnonzero(np.isin(new, old[usable]))
    hits = hits[_counts(new[hits]) == 1]
    _, here, there = np.intersect1d(new[hits], old[usable], return_indices=True)
    runs = [(starts[:, None] + np.arange(size)).ravel() for starts in (hits[here], usable[there])]
    rows, first = np.unique(runs[0], return_index=True)
    return rows, runs[1][first]


@dataclass(frozen=True)
class _Match:
    """The table's first `rows` rows equal those of the stream from `start` on."""

    start: int
    rows: int
    bits: float


def _exact_matches(ledger: RowLedger, table: RowHashes) -> list[_Match]:
    """List the ways in which the table fits on the stream, the most convincing first."""
    old, matches = ledger.marks, []
    of_inputs, of_rows = _surprise(old.inputs), _surprise(old.inputs + old.labels)
    for start in _candidates(ledger, table).tolist():
        rows = min(len(table), ledger.rows - start)
        part = slice(*ledger.kept.searchsorted([start, start + rows]))
        new = table[ledger.kept[part] - start]
        if len(new) and old[part].agree(new).all():
            labelled = (new.labels != 0) & (old.labels[part] != 0)
            bits = float(np.where(labelled, of_rows[part], of_inputs[part]).sum())
            # A table that ends inside the stream had every place to fit by chance.
            inside = start + rows < ledger.rows
            matches.append(_Match(start, rows, bits - inside * np.log2(len(old))))
    return sorted(matches, key=lambda match: (-match.bits, match.start))


def _candidates(ledger: RowLedger, table: RowHashes) -> HostArray:
    """List rows of the stream where the table may start, by its first rows and the last learned."""
    old, kept = ledger.marks, ledger.kept
    ends = np.flatnonzero(table[: ledger.rows].agree(old[-1:]))
    for back in range(1, min(_PROBED_ROWS, len(old))):
        rows = ends - (kept[-1] - kept[-1 - back])
        ends = ends[(rows < 0) | table[np.maximum(rows, 0)].agree(old[-1 - back : -back])]
    firsts = np.flatnonzero(old.agree(table[:1]))
    for row in range(1, min(_PROBED_ROWS, len(table))):
        places = np.minimum(firsts + row, len(old) - 1)
        unknown = kept[places] != kept[firsts] + row
        firsts = firsts[unknown | old[places].agree(table[row : row + 1])]
    starts = np.union1d(kept[-1] - ends, kept[firsts])
    return np.union1d(starts[:_MOST_CANDIDATES], starts[-LONG_RUN:])


def _edited(ledger: RowLedger, table: RowHashes) -> Overlap:
    """Find an overlap in which rows have been changed, removed or put in."""
    rows, marked = shared_rows(ledger, table)
    none = Overlap(np.zeros(0, np.int64))
    if not len(rows):
        return none
    same_labels = table[rows].agree(ledger.marks[marked]).mean()
    if same_labels < 0.6:
        note = (
            f"{len(rows):,} rows have the inputs of learned rows, but other labels. They are taken "
            "as new. If they are not, set overlap to the number of learned rows in the table."
        )
        return Overlap(none.places, (note,))
    shifts = ledger.kept[marked] - rows
    end = min(len(table), ledger.rows - shifts[-1])
    every = np.arange(end)
    places = every + shifts[np.maximum(rows.searchsorted(every, "right") - 1, 0)]
    known, at = ledger.find(places)
    same = table[:end][known].inputs == ledger.marks.inputs[at]
    leads = same.mean() > 0.5 and rows[0] - ledger.kept[marked[0]] <= 0
    if not leads and len(rows) < LONG_RUN:
        return none
    if not leads or (np.diff(marked) <= 0).any():
        raise ambiguous(
            f"{len(rows):,} rows were learned, but lie in another order or after others"
        )
    if same_labels < 0.8 and len(rows) >= LONG_RUN:
        raise ambiguous(f"{len(rows):,} rows have learned inputs, but many have other labels")
    if not same[-1]:
        raise ambiguous(
            f"row {rows[-1] + 1:,} was learned, but the last rows learned after it have been "
            "changed or removed"
        )
    # Between runs that are shifted against each other, only a mark can place a row.
    following = shifts[np.minimum(rows.searchsorted(every), len(rows) - 1)]
    places[~known & (every + following != places)] = -1
    return _checked(ledger, table, places, removed=int(np.diff(shifts).clip(0).sum()))


def _checked(ledger: RowLedger, table: RowHashes, places: HostArray, removed: int = 0) -> Overlap:
    known, at = ledger.find(places)
    rows = np.flatnonzero(known)
    changed = rows[~table[rows].agree(ledger.marks[at])]
    places[changed] = -1
    notes = [f"{removed:,} learned rows are no longer in the table. They stay learned."][:removed]
    if len(changed):
        notes.append(
            f"{len(changed):,} rows before the new ones, from row {changed[0] + 1:,} on, are not "
            "as they were learned. They are passed over: to learn them, leave out start_from."
        )
    return Overlap(places, tuple(notes))


def _repeats(ledger: RowLedger, new: RowHashes) -> Iterator[str]:
    """Remark on new rows that equal learned ones far more often than those equal each other."""
    old = ledger.marks.inputs + ledger.marks.labels
    counts, rows = _counts(old), new.inputs + new.labels
    again = np.isin(rows, old[counts == 1]) | np.isin(new.inputs, old[counts == 1])
    repeated = len(np.unique(rows[again]))
    # Good and Turing: a row equals one seen once as often as rows have been seen twice.
    excess = repeated - 3 * len(new) * (counts == 2).mean() - 3 * (counts > 1).any()
    if excess >= max(LONG_RUN / 4, min(len(new), len(old)) / 3):
        raise ambiguous(f"{repeated:,} rows were learned, but lie in another order or after others")
    if excess > 0:
        yield f"{repeated:,} rows equal learned ones, but lie among new rows, and count as new."


def _counts(hashes: HostArray) -> HostArray:
    _, which, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[which]


def _surprise(hashes: HostArray) -> HostArray:
    """Estimate each row's bits from how often the others equal it, or do so after the same row."""
    others, rows = _counts(hashes) - 1, len(hashes)
    chance = (others + ((others > 0).sum() + 0.1) / (rows + 1)) / rows
    followed = (_counts(hashes[:-1] * _MIX + hashes[1:]) - 1) / np.maximum(others[:-1], 1)
    chance[1:] = np.maximum(chance[1:], followed)
    return np.asarray(-np.log2(chance))
