"""Decide which spellings mean different things: AA and Aa, 1.1 and 1.10, or NA and a gap.

A table is first read with such spellings merged. Where several rows have each, it is read again
with them apart, to see whether their rows differ.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from pipeline.data import words
from pipeline.data.column import FEW, Column, Form
from pipeline.data.judging.association import MOST_ROWS, ColumnSignals
from pipeline.data.parsing import numerals
from pipeline.data.table import Table, thinned
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.numerics.pooling import SEVERAL

# It reads the same rows again, with these forms.
Reread = Callable[[tuple[Form, ...]], Table]
# With this share of the usual spelling's rows, another is no stray.
_COMMON = 0.25
_MOST_TESTED = 200
# In a word, letter case is a matter of style. In a short code it may be the whole difference.
_WORD = re.compile(r"(?i).*[^\W\d]{3}.*|no|ja|s[ií]|on|ok|.*\.0*")
_ANSWERS = frozenset(["yes", "no", "y", "n", "true", "false", "t", "f"])


def settled(table: Table, targets: Sequence[int], reread: Reread) -> Table:
    """Give the table in which the spellings that differ in meaning are categories of their own."""
    rivals = {
        position: groups
        for position, column in enumerate(table.columns)
        if (groups := _rivals(column, position in targets))
    }
    table = _merged(table)
    if not rivals:
        return table
    first = [column.form for column in table.columns]
    trial = list(first)
    for position, groups in rivals.items():
        apart = tuple(word for group in groups for word in group)
        trial[position] = replace(first[position], kind="category", pattern="", apart=apart)
    tried, forms = reread(tuple(trial)), list(first)
    merged, spelled = thinned(table.sample(), MOST_ROWS), thinned(tried.sample(), MOST_ROWS)
    for position, groups in rivals.items():
        is_target = position in targets
        tested = [p for p in table.filled if p != position] if is_target else targets
        # A target is left out of its own fit: a gap in it would show in what the fit leaves.
        signals = ColumnSignals.of(
            table.columns, merged, tested, tested if is_target else table.filled
        )
        rows = _SpelledSample(tried.columns[position], spelled[:, position], signals, is_target)
        numeric = first[position].kind == "number"
        kept = [word for group in groups for word in rows.apart(group, numeric)]
        forms[position] = replace(trial[position] if kept else first[position], apart=tuple(kept))
    if not any(form.apart for form in forms):
        return table
    return tried if forms == trial else reread(tuple(forms))


def as_before(table: Table, earlier: Sequence[Form], reread: Reread) -> Table:
    """Give the table as a stored learner reads it: with just its spellings apart."""
    table = _merged(table)
    first = tuple(column.form for column in table.columns)
    forms = list(first)
    places = words.found(table.names, [form.name for form in earlier])
    for form, place in zip(earlier, places, strict=True):
        if place is not None and _is_read_otherwise(table.columns[place], form):
            forms[place] = replace(form, name=first[place].name)
    return table if tuple(forms) == first else reread(tuple(forms))


def _is_read_otherwise(column: Column, before: Form) -> bool:
    """Tell whether the same cells could have been read as they were before, and were not."""
    if before.worded and column.text and not column.worded:
        return True
    if before.kind == "number":
        return _has_only_numerals(column)
    is_text = bool(column.unit or (column.kind == "date" and column.pattern))
    return before.kind == "category" and column.kind != "cased" and bool(before.apart or is_text)


def with_numbers(table: Table, positions: Collection[int], reread: Reread) -> Table:
    """Give the table in which these columns hold numbers, though its file types them as text."""
    forms = tuple(
        replace(c.form, kind="number") if p in positions and _has_only_numerals(c) else c.form
        for p, c in enumerate(table.columns)
    )
    return table if forms == tuple(c.form for c in table.columns) else reread(forms)


def _has_only_numerals(column: Column) -> bool:
    guessed = column.kind == "category" and not column.stated
    return guessed and all(map(numerals.marks, column.levels or ["?"]))


def _merged(table: Table) -> Table:
    """Forget which numbers had several spellings."""
    columns = (c if c.text or not c.apart else replace(c, apart=()) for c in table.columns)
    return replace(table, columns=tuple(columns))


def _rivals(column: Column, is_target: bool) -> list[list[str]]:
    """Group the spellings that were read as one, the commonest first, if they have rows enough."""
    groups = defaultdict[object, list[str]](list)
    if column.kind == "number" and not (is_target and len(column.levels or ()) > FEW):
        for word in column.apart:
            groups[Decimal(word)].append(word)
    elif column.kind == "category":
        for word, rows in Counter(column.levels).most_common():
            groups[words.key(word)] += [word] * (rows >= SEVERAL)
    found = [group for group in groups.values() if group[1:]][:_MOST_TESTED]
    # As an input, a gap is learned like a category, so NA loses nothing unless there are others.
    if column.levels and (is_target or len(column.gap_words) > 1):
        found += [[word] for word, rows in column.gap_words.items() if word and rows >= SEVERAL]
    return found


@dataclass(frozen=True)
class _SpelledSample:
    """This is a sample of a column that was read with all its rival spellings apart."""

    column: Column
    codes: HostArray
    signals: ColumnSignals
    is_target: bool

    def apart(self, group: Sequence[str], numeric: bool) -> Iterator[str]:
        """List the spellings of one group that are to stay apart."""
        usual, *others = group
        if not others:
            yield from [usual] * self._is_a_name(usual)
            return
        levels = self.column.levels or {}
        differing = [w for w in others if self.signals.tell_apart(self._has(w), self._has(usual))]
        common = [w for w in others if levels.get(w, 0) >= _COMMON * levels.get(usual, 0)]
        are_codes = not any(map(_WORD.fullmatch, group))
        if differing and are_codes:
            yield from group
        elif (doubted := differing or common * are_codes) and not (numeric or self.column.stated):
            if self.is_target:
                raise InputError(
                    f"The target {self.column.name!r} has both {usual!r} and {doubted[0]!r}, and "
                    "its rows do not show whether they are one class. If they are, add --read "
                    f"categories={self.column.name}. If not, add --read cased={self.column.name}."
                )
            yield from doubted

    def _is_a_name(self, word: str) -> bool:
        """Tell whether a word that usually marks a gap is a category here, as NA is beside EU."""
        levels = dict(self.column.levels or {})
        rows = levels.pop(word, 0)
        shaped = [w for w in levels if 2 <= len(w) <= 5 and w[1:].isupper() == word[1:].isupper()]
        short = any(len(w) == len(word) for w in shaped) or word.isupper()
        answers = {w.casefold() for w in levels} <= _ANSWERS
        alike = short and 2 * len(shaped) > len(levels) and not answers
        if not self.is_target:
            return alike or self.signals.tell_apart(self._has(word), np.isnan(self.codes))
        differs = self.signals.tell_apart(
            self._has(word), ~(self._has(word) | np.isnan(self.codes))
        )
        common = rows >= _COMMON * max(levels.values(), default=0) and not answers
        if differs and (alike or common):
            return True
        if differs or (alike and common):
            raise InputError(
                f"In the target {self.column.name!r}, {word!r} could be a class or a missing "
                f"label. For a class add --read missing= and otherwise --read missing={word}"
            )
        return False

    def _has(self, word: str) -> HostArray:
        return np.asarray(self.codes == self.column.code(word))
