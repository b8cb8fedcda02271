"""Tell a table's rows from the titles above it and the notes below it."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from pipeline.data import words
from pipeline.data.parsing.formats.dialect import Row

JUDGED_ROWS = 200
_MOST_TITLES = 40
_MANY_ROWS = 20
# Money, percentages, dates and grouped digits are no more words than plain numbers are.
_NUMBER_LIKE = re.compile(r"[\W_]*\d[\W\d_]*([eET][\W\d]+Z?)?")
_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|sum|average|mean|summe|gesamt|totale|totaal):?")
_LABEL = re.compile(r"# |\*+ ?\w|[^\W\d][^:]*:( |$)")
# These are notes even with no empty row above them. Databases end an export with a count.
_SURE_NOTE = re.compile(r"(?i)# |end of |(sources?|notes?):|\(?[\d,]+ (rows?|records?)\b")


def is_word(value: str) -> bool:
    value = value.strip()
    return not words.is_missing(value, None) and not _NUMBER_LIKE.fullmatch(value)


def all_words(row: Sequence[str]) -> bool:
    return all(map(is_word, _present(row)))


def reach(row: Sequence[str]) -> int:
    """Count a row's fields up to the last that has a value."""
    return next((len(row) - i for i, value in enumerate(reversed(row)) if value.strip()), 0)


def titles(rows: Sequence[Row]) -> int:
    """Count the rows above the table."""
    judged = [row for _, row in rows[:JUDGED_ROWS]]
    return max(_narrow_words(judged), _above_full_header(judged))


def notes(rows: Sequence[Row]) -> int:
    """Count the totals and notes among a file's last rows."""
    end = len(rows) - _prose(rows)
    while end > 3 and _is_total(rows[end - 1][1], [row for _, row in rows[: end - 1]]):
        end -= 1
    return len(rows) - end


def _is_total(row: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
    """Tell whether a row is labelled as a summary, and could not be one of those above.

    Its label must stand among numbers or dates, or it must lack a text that all the others have.
    Or else many rows above it have no such label, so that it is no category.
    """
    label, *others = _present(row) or [""]
    if not _TOTAL.fullmatch(label) or any(map(is_word, others)):
        return False
    table = [each for each in above[1:] if not any(map(_TOTAL.fullmatch, _present(each)[:1]))]
    if len(table) >= _MANY_ROWS and table == above[1 : len(table) + 1]:
        return True
    return any(
        all(map(is_word, values)) if not own.strip() else is_word(own) and _all_numbers(values)
        for own, values in zip(row, zip(*table, strict=False), strict=False)
    )


def _all_numbers(values: Sequence[str]) -> bool:
    return bool(_present(values)) and not any(map(is_word, values))


def has_second_header(rows: Sequence[Row]) -> bool:
    """Tell whether the second row has words and no number, above several columns of numbers."""
    if len(rows) < 4 or any(map(_NUMBER_LIKE.fullmatch, _present(second := rows[1][1]))):
        return False
    columns = zip(*(row for _, row in rows[2:JUDGED_ROWS]), strict=False)
    heads = [own for own, values in zip(second, columns, strict=False) if _all_numbers(values)]
    return len(heads) > 1 and any(map(is_word, heads)) and all_words(rows[0][1])


def _prose(rows: Sequence[Row]) -> int:
    """Count the last rows that are words. An empty row sets them off from the table."""
    first = start = len(rows)
    while first and _is_note(rows[first - 1][1]):
        first -= 1
    table = [row for _, row in rows[max(0, first - _MANY_ROWS) : first] if len(_present(row)) > 1]
    if not table:  # one of a single column may hold any words
        return 0
    if any(map(_is_note, table)):  # its own rows are sentences, so only lone words can be notes
        first = max(i + 1 for i, (_, row) in enumerate(rows) if i < first or len(_present(row)) > 1)
    for i in range(len(rows) - 1, first - 1, -1):
        (above, earlier), (line, row) = rows[i - 1 : i + 1]
        apart = line > above + 1 + "".join(earlier).count("\n")
        if apart or (_SURE_NOTE.match(row[0]) and reach(row) < reach(rows[first - 1][1])):
            start = i
    return len(rows) - start


def _present(row: Sequence[str]) -> list[str]:
    return list(filter(None, map(str.strip, row)))


def _is_note(row: Sequence[str]) -> bool:
    """Tell whether a row is a lone word, a labelled fact, or a sentence that commas have split."""
    first, *others = _present(row) or [""]
    if not others:
        return is_word(first)
    labelled = _LABEL.match(first) and (len(others) == 1 or _SURE_NOTE.match(first))
    sentence = len(first.split()) > 3 and all_words(others)
    return bool(labelled or sentence)


def _usual(counts: Sequence[int]) -> int:
    """Pick the commonest, and of two that are as common the later, since titles come first."""
    return Counter(reversed(counts)).most_common(1)[0][0]


def _narrow_words(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows at the top that are comments, or words that do not reach across the table."""
    width, usual = _usual(list(map(len, rows))), _usual(list(map(reach, rows)))
    for count, (row, below) in enumerate(itertools.pairwise(rows)):
        lone = reach(row) == 1 < usual
        above_header = reach(below) >= usual and all_words(below) > all_words(rows[-1])
        narrow = len(row) < width - 1 or (reach(row) < usual and above_header)
        comment = row[0].startswith("#") and (len(row) != width or above_header)
        if not (comment or ((lone or narrow) and any(map(is_word, row)))):
            return count
    return len(rows) - 1


def _above_full_header(rows: Sequence[Sequence[str]]) -> int:
    """Count the rows above the first full one, if that has only names and stands above numbers."""
    sizes = [len(_present(row)) for row in rows]
    first = sizes.index(max(sizes))
    names, below = _present(rows[first]), rows[first + 1 :]
    if not (0 < first <= _MOST_TITLES and all_words(names) and len(set(names)) > 1):
        return 0
    numbered = sum(any(map(_NUMBER_LIKE.fullmatch, _present(row))) for row in below)
    return first * (numbered > 0.9 * len(below))
