"""What is known of a column: how it is written, and what its rows held."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from pipeline.data import words
from pipeline.data.parsing import dates, integers
from pipeline.data.text.letters import are_worded
from pipeline.data.text.lexicon import Lexicon
from pipeline.errors import InputError
from pipeline.numerics.arrays import HostArray
from pipeline.system.storage import Place

MAX_COLUMNS = 20_000
MAX_CLASSES = 1000
MAX_CATEGORIES = 100_000
_MOST_LISTED = 2**23  # characters, in all the levels of free text
# With no more values than this, whole numbers are taken for classes, and nothing for identifiers.
FEW = 20
# With more distinct values than this share of its rows, a column is of no use even to grids.
_DISTINCT = 0.9
# Text that fewer rows have could point to one person, so no model or note holds it.
FEWEST_NAMED = 3
_WORD_START = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|index|unnamed: 0|row_?n(um(ber)?|o))|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Form:
    """A form says how a column is written, so that new rows can be read in the same way."""

    name: str  # "" for row labels, which are ignored
    # number, boolean, date, category, cased (a category whose case matters), ignored or empty
    kind: str = "number"
    pattern: str = ""  # a number's decimal mark, or a date's format
    unit: str = ""
    stated: bool = False  # whether the user gave the kind
    # The levels that its source declares. They hold where the kind is cased, so that NA is a name.
    declared: tuple[str, ...] | None = None
    # "folder" if it comes from a folder's name, "coordinate" if it labels rows, "lag" or "weight"
    role: str = ""
    dtype: str = field(default="", compare=False)  # NumPy's name for the type of its source
    # How a date's times are written: "local" with no zone, or "offset" from UTC. "" fits either.
    clock: str = ""
    # Spellings that are categories of their own, though they look like another or like a gap.
    # Among numbers, it lists the spellings of one value until `spellings` has judged them.
    apart: tuple[str, ...] = ()
    worded: bool = False  # whether it is text whose words and their parts may be learned

    def __post_init__(self) -> None:
        for name in ("declared", "apart"):
            if isinstance(listed := getattr(self, name), list):  # from JSON
                object.__setattr__(self, name, tuple(listed))

    @property
    def as_declared(self) -> bool:
        return self.kind == "cased" and self.declared is not None

    @property
    def text(self) -> bool:
        return self.kind in ("category", "cased")

    @property
    def named_as_id(self) -> bool:
        return bool(_IDENTIFIER.fullmatch(self.name))

    @property
    def name_words(self) -> list[str]:
        """The words of its name in lower case, as `order` and `id` are those of `orderID`."""
        return re.findall(r"[^\W\d_]+", _WORD_START.sub(" ", self.name).lower()) or [""]

    def has_words(self, texts: Collection[str], are_unrepeated: bool = False) -> bool:
        """Tell whether it is worded, as was known before or as its different texts show."""
        is_open = self.text and not (self.stated or self.named_as_id)
        return self.worded or (is_open and are_worded(texts, are_unrepeated))

    def key(self, word: str) -> str:
        # No tidy word begins with a space.
        return f" {word}" if word in self.apart else words.key(word, self.kind == "cased")

    def code(self, word: str) -> float:
        return words.code(self.key(word), cased=True)

    def held_as(self, label: Any) -> float:
        """Give the number that a table holds for a class or a group, be it text or a number."""
        return self.code(label) if self.text else integers.code(label)


_FORM_FIELDS = [each.name for each in fields(Form)]


def _are_unrepeated(levels: Mapping[Any, int] | None) -> bool:
    return all(rows == 1 for rows in (levels or {}).values())


def declaration(lists: Iterable[Iterable[str] | None]) -> tuple[str, ...] | None:
    """Join lists of declared levels. Of very many, only those that look like gaps are kept."""
    given = [levels for levels in lists if levels is not None]
    if not given:
        return None
    levels = set[str]().union(*given) - {""}
    many = len(levels) > MAX_CLASSES
    return tuple(sorted(word for word in levels if not many or word.casefold() in words.MISSING))


@dataclass(frozen=True)
class Column(Form):
    """A column is a form, with tallies of what its rows held.

    The table holds a number, 0 or 1, seconds since 1970, or a category's code. NaN is a gap.
    """

    # The rows that have each value or spelling. None if there are too many different ones.
    levels: Mapping[Any, int] | None = None
    gaps: int = 0
    whole: bool = False
    identifier: bool = False
    long: bool = False  # whether it has whole numbers that float64 may round
    # The gaps in text by their word, if that could be a name as NA can, and the others under "".
    gap_words: Mapping[str, int] = field(default_factory=dict)
    fewest: int = 1  # rows that a category needs, before a model or a note may name it
    low: float = math.inf  # its least number
    high: float = -math.inf
    lexicon: Lexicon | None = field(default=None, compare=False, repr=False)  # if it is worded

    @property
    def form(self) -> Form:
        return Form(*(getattr(self, name) for name in _FORM_FIELDS))

    @property
    def is_prose(self) -> bool:
        """Whether it is free text, of which only the words can be learned."""
        return self.worded and self.identifier

    @property
    def texts(self) -> Lexicon:
        """The words of its codes."""
        return self.lexicon or Lexicon.of({self.code(text): text for text in self.levels or ()})

    def __add__(self, later: "Column") -> "Column":
        if "empty" not in (self.kind, later.kind) and self.kind != later.kind:
            setting = "text" if self.worded or later.worded else "categories"
            raise InputError(
                f"The column {self.name!r} is of the kind {self.kind} in one file, and "
                f"{later.kind} in another. Add --read {setting}={self.name}, or ignore it."
            )
        if self.kind == "date" and dates.opposed(self.pattern, later.pattern):
            raise InputError(
                f"The dates in {self.name!r} are {self.pattern} in one file, and {later.pattern} "
                "in another. Write them alike, since a file that fits both could be either."
            )
        levels = None
        if self.levels is not None and later.levels is not None:
            levels = Counter(self.levels)
            levels.update(later.levels)
        worded = self.worded or later.worded
        return replace(
            later if self.kind == "empty" else self,
            levels=levels,
            gaps=self.gaps + later.gaps,
            gap_words=dict(Counter(self.gap_words) + Counter(later.gap_words)),
            whole=self.whole and later.whole,
            long=self.long or later.long,
            low=min(self.low, later.low),
            high=max(self.high, later.high),
            declared=declaration([self.declared, later.declared]),
            worded=worded,
            lexicon=self.texts + later.texts if worded else None,
        ).bounded()

    def spilled(self, folder: Place, position: int, least: int = 0) -> "Column":
        """Move the texts that it holds in memory to a folder, if they have so many bytes."""
        lexicon = self.lexicon and self.lexicon.spilled(folder / f"texts-{position}", least)
        return replace(self, lexicon=lexicon)

    def bounded(self) -> "Column":
        too_many = len(self.levels or ()) > (MAX_CATEGORIES if self.text else MAX_CLASSES)
        too_many |= self.worded and sum(map(len, self.levels or ())) > _MOST_LISTED
        return replace(self, levels=None) if too_many else self

    def categories(self) -> dict[str, int]:
        """The rows of each category under its commonest spelling, in alphabetical order."""
        spelling: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for word, count in Counter(self.levels).most_common():
            counts[spelling.setdefault(self.key(word), word)] += count
        order = sorted(counts, key=lambda word: (word.casefold(), word))
        return {word: counts[word] for word in order}

    def counts(self) -> Mapping[Any, int] | None:
        """Count the rows of each of its values, or give None if these are too many."""
        return self.categories() if self.text and self.levels else self.levels

    def names_of(self, codes: HostArray) -> list[str]:
        """Give the names of the categories that have these codes."""
        by_code = {self.code(name): name for name in self.categories()}
        return [by_code[code] for code in codes.tolist()]

    def named(self) -> dict[str, int]:
        """List the `categories` with so many rows that naming one gives away no single row."""
        return {word: rows for word, rows in self.categories().items() if rows >= self.fewest}

    def discreet(self, rows: int) -> "Column":
        """Give the column that names no rare text, unless its table has too few rows for any."""
        if not self.text or (rows <= FEW and not self.worded):
            return self
        column = replace(self, fewest=FEWEST_NAMED)
        if self.declared is None:
            return column
        # A rare level that is spelled like a common one, or like a gap, must not be taken for it.
        known = {*map(words.key, column.named()), *words.MISSING}
        return replace(column, declared=tuple(w for w in self.declared if words.key(w) in known))

    def repeats(self, rows: int) -> bool:
        """Tell whether it is text in which many rows have a value that an earlier row had."""
        return (
            self.text
            and bool(self.named())
            and len(self.levels or ()) < _DISTINCT * (rows - self.gaps)
        )

    def judged(self, rows: int) -> "Column":
        """Marked as an identifier if its whole values could tell nothing of other rows."""
        count = MAX_CATEGORIES if self.levels is None else len(self.levels)
        varied = self.levels is None or count > max(FEW, (rows - self.gaps) / 2)
        named = self.kind == "number" and self.whole and self.named_as_id
        worded = self.text and self.has_words(self.levels or (), _are_unrepeated(self.levels))
        column = replace(self, worded=True, lexicon=self.texts) if worded else self
        column = column.discreet(rows)
        all_rare = self.text and self.levels and not column.named()
        if (self.stated and not worded) or not (all_rare or (varied and (self.text or named))):
            return column
        needed = count <= MAX_CLASSES or self.repeats(rows)
        return replace(column, identifier=True, levels=self.levels if needed else None)
